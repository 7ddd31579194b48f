"""`doctor`: what is wrong with this machine, a saved one or a planned one, and how to fix it."""

from __future__ import annotations

from collections.abc import Callable

from trtkit import files
from trtkit.environment import collector, diagnosis, facts, setups, storage
from trtkit.environment.result import Checkup
from trtkit.environment.snapshot import Snapshot, Trial
from trtkit.files import PathLike
from trtkit.findings import failure
from trtkit.isolation.progress import Progress


def doctor(
    *,
    trial: bool = True,
    interpreter: PathLike | None = None,
    save: PathLike | None = None,
    snapshot: Snapshot | PathLike | None = None,
    against: Snapshot | PathLike | None = None,
    gpu: str | None = None,
    driver: str | None = None,
    cuda: str | None = None,
    cudnn: str | None = None,
    tensorrt: str | None = None,
    python: str | None = None,
    os: str | None = None,
    timeout: float = collector.PROBE_SECONDS,
    progress: Callable[[Progress], None] | None = None,
) -> Checkup:
    """Examine this machine in child processes. Whatever is wrong with it is a finding; only bad arguments raise.

    Given any of `gpu` to `os`, check that combination instead, and recommend a TensorRT if none is named.

    Args:
        trial: end with a real build and run of a tiny engine.
        interpreter: examine another Python, which need not have trtkit.
        save: write the facts to this file, without user or host names.
        snapshot: diagnose these saved facts instead of this machine.
        against: also list where the facts differ from these saved ones.
        gpu: a name such as "RTX 4090", or a compute capability.
        driver, cuda, cudnn, tensorrt, python: versions as strings, such as "550.54", "12.4", "8.9", "10.8" and "3.12".
        os: "linux" or "windows".
        timeout: seconds that each probe may take.
        progress: called with a `Progress` as the trial build advances.

    Returns:
        A `Checkup`: a report with the facts behind it.

    Raises:
        TrtkitError: `invalid-argument` for a malformed version or arguments that exclude each other, `snapshot-invalid`
            or `file-not-found` for a snapshot file, or `output-unwritable` for `save`.

    Example:
        >>> import trtkit
        >>> checkup = trtkit.doctor(gpu="RTX 4090", tensorrt="10.8", cuda="12.4", driver="470.82")
        >>> checkup.ok, checkup.codes[0]
        (False, 'driver-too-old')
    """
    versions = {"driver": driver, "cuda": cuda, "cudnn": cudnn, "tensorrt": tensorrt, "python": python}
    if any(value is not None for value in (gpu, os, *versions.values())):
        if any(value is not None for value in (interpreter, save, snapshot, against)):
            message = "a planned combination is checked alone, without interpreter, save, snapshot or against"
            raise failure("invalid-argument", message)
        setup = setups.planned(gpu, os, **versions)
        return Checkup(diagnosis.plan(setup), facts.of_plan(setup))
    if snapshot is not None and interpreter is not None:
        raise failure("invalid-argument", "give a snapshot or an interpreter to examine, not both")
    if not timeout > 0:
        raise failure("invalid-argument", f"the timeout must be a positive number of seconds, not {timeout!r}")

    inputs = [item for item in (snapshot, against, interpreter) if isinstance(item, files.PATHS)]
    target = None if save is None else files.check_output(save, inputs)
    other = None if against is None else _load(against)
    if snapshot is None:
        examined = collector.collect(interpreter, timeout)
        skipped = Trial("skipped", "it was not asked for")
        examined.trial = collector.run_trial(examined, interpreter, timeout, progress) if trial else skipped
    else:
        examined = _load(snapshot)
    if target:
        storage.write(examined, target)
    differences = None if other is None else facts.differences(*map(storage.anonymous, (examined, other)))
    return Checkup(diagnosis.machine(examined), facts.of_machine(examined), examined, differences)


def _load(snapshot: Snapshot | PathLike) -> Snapshot:
    return snapshot if isinstance(snapshot, Snapshot) else storage.read(snapshot)
