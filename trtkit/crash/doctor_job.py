"""Running `doctor` in the background during a triage."""

from __future__ import annotations

import os
from dataclasses import asdict
from typing import Any

from trtkit.crash.result import Triage
from trtkit.crash.session import Session
from trtkit.environment import collector, diagnosis, facts, storage
from trtkit.environment.result import Checkup
from trtkit.environment.snapshot import Snapshot
from trtkit.files import PathLike
from trtkit.releases.flavours import TENSORRTS


class BackgroundDoctor:
    def __init__(self, session: Session, python: PathLike | None) -> None:
        self._session, self._worker = session, session.worker()
        self._worker.send(f"{__name__}:collect_snapshot", {"python": python})

    def add_to(self, result: Triage) -> None:
        """Wait for the checkup and put it in the result, unless the job failed."""
        self._session.announce("doctor")
        outcome = self._worker.receive(4 * collector.PROBE_SECONDS, lambda stage: self._session.tick())
        if outcome.status == "ok":
            snapshot = storage.restore(Snapshot, outcome.value)
            result.environment = Checkup(diagnosis.machine(snapshot), facts.of_machine(snapshot), snapshot)
            codes = dict.fromkeys(finding.code for finding in result.environment if finding.severity != "note")
            result.checks["doctor"] = ", ".join(codes) or "finds no problem"


def collect_snapshot(python: str | None) -> dict[str, Any]:
    """Only TensorRT is imported, and there is no trial build, since the triage is one."""
    if hasattr(os, "nice"):
        os.nice(5)
    return asdict(collector.collect(python, modules=TENSORRTS, tools=False))
