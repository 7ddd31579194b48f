"""`doctor`'s look at the machine, taken in a child of its own while the triage goes on."""

from __future__ import annotations

import os
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from trtkit.environment import collector, diagnosis, facts, storage
from trtkit.environment.result import Checkup
from trtkit.environment.snapshot import Snapshot
from trtkit.files import PathLike
from trtkit.releases.flavours import TENSORRTS

if TYPE_CHECKING:
    from trtkit.crash.session import Session


class Surroundings:
    def __init__(self, session: Session, python: PathLike | None) -> None:
        self._session, self._worker = session, session.worker()
        self._worker.send(f"{__name__}:examine", {"python": python})

    def checkup(self) -> Checkup | None:
        """Wait for it. None if it gave no answer."""
        outcome = self._worker.receive(4 * collector.PROBE_SECONDS, lambda stage: self._session.tick(""))
        if outcome.status != "ok":
            return None
        snapshot = storage.restore(Snapshot, outcome.value)
        return Checkup(diagnosis.machine(snapshot), facts.of_machine(snapshot), snapshot)


def examine(python: str | None) -> dict[str, Any]:
    """Only TensorRT is really imported, and there is no trial build, since the triage is one."""
    if hasattr(os, "nice"):
        os.nice(5)
    return asdict(collector.collect(python, modules=TENSORRTS, tools=False))
