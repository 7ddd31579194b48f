"""The two ways to try a case: TensorRT itself, and the user's own command."""

from __future__ import annotations

import abc
import shutil
from collections.abc import Collection, Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import onnx

from trtkit.crash import command as watching
from trtkit.crash import graph_jobs, npz, trial
from trtkit.crash.case import Case, Feeds, sound_like
from trtkit.crash.session import Session, TensorRTWorker
from trtkit.crash.trial import Trial
from trtkit.findings import Finding, TrtkitError, error
from trtkit.graph import external_data
from trtkit.graph.outputs.comparator import Comparator
from trtkit.graph.outputs.tolerance import TOLERANCES
from trtkit.graph.traversal import all_nodes
from trtkit.isolation.worker import CAN_FORK
from trtkit.releases.targets import Target, resolve

_RANDOM = ("Random", "Bernoulli", "Multinomial")


class Tester(abc.ABC):
    """`names` are the whole model's own words, which are no part of a message's fingerprint."""

    title: str
    gap = ""
    """Why it cannot run engines here, if it cannot."""

    def __init__(self, session: Session, names: Collection[str]) -> None:
        self.session, self.names = session, names
        self._done: dict[str, Trial] = {}

    def __call__(self, case: Case, like: Trial | None = None) -> Trial:
        """Given `like`, it goes no further than is needed to tell whether that failure is there."""
        self.session.trials += 1
        shutil.rmtree(self._folder, ignore_errors=True)
        self._folder.mkdir(exist_ok=True)
        return self._try(case, like)

    def once(self, case: Case) -> Trial:
        """A whole trial that is not repeated for an equal case, since a large build takes minutes."""
        key = repr((case.source.digest, case.options, case.profiles, case.values))
        if key not in self._done:
            self._done[key] = self(case)
        return self._done[key]

    def start(self) -> Trial | None:
        """The failure, if it cannot even start."""
        return None

    def target(self) -> Target | None:
        """The TensorRT that it tries, if `lint` has tables for it."""
        return None

    @abc.abstractmethod
    def _try(self, case: Case, like: Trial | None) -> Trial: ...

    @property
    def _folder(self) -> Path:
        return self.session.folder / "trial"

    def _written(self, model: onnx.ModelProto) -> Path:
        path = self._folder / "model.onnx"
        path.write_bytes(external_data.spill(model, path).SerializeToString())
        return path


class CommandTester(Tester):
    """`{}` in the command stands for the model. It always gets a copy, since it may write to it or beside it."""

    def __init__(self, session: Session, names: Collection[str], command: Sequence[str]) -> None:
        super().__init__(session, names)
        self.command, self.title = command, watching.title(command)

    def with_stack(self, case: Case, crash: Trial) -> Trial:
        return watching.with_stack(crash, self._words(case), self.session)

    def _try(self, case: Case, like: Trial | None) -> Trial:
        return watching.watch(self._words(case), self.session, self.names, scratch=self._folder)

    def _words(self, case: Case) -> list[str]:
        path = self._written(case.source.copy())
        return [word.replace("{}", str(path)) for word in self.command]


class TensorRTTester(Tester):
    def __init__(self, session: Session, names: Collection[str], worker: TensorRTWorker) -> None:
        super().__init__(session, names)
        self._worker, self.title, self.flavour, self._version, self.has_flags = worker, "TensorRT", "", "", False
        self.plugins: list[Path] = worker.arguments["plugins"]
        self._parser_crash: tuple[Case, Trial] | None = None
        self._forks_agree: bool | None = None if CAN_FORK and not worker.worker.forks else False

    def start(self) -> Trial | None:
        outcome = self._worker.run("start")
        if outcome.status != "ok":
            self.close()
            return trial.of_outcome(outcome, self.title, ())
        facts = outcome.value
        self.title, self.flavour, self._version = facts["title"], facts["flavour"], facts["version"]
        self.has_flags, self.gap = facts["has_flags"], facts["obstacle"]
        return None

    def target(self) -> Target | None:
        try:
            return resolve("rtx" if self.flavour == "rtx" else self._version)
        except TrtkitError:
            return None

    def close(self) -> None:
        self.session.drop(self._worker.worker)

    def _try(self, case: Case, like: Trial | None) -> Trial:
        wants_run = like is None or like.stage in ("load", "run")
        feeds = case.sample() if wants_run else None
        if self.gap and like and like.ending == "wrong-output":
            return self._on_the_cpu(case, feeds, Trial("passed", "build", 0))
        until = "parse" if like and like.stage == "parse" else "build" if feeds is None or self.gap else "run"
        built = self._rehearsal(case, until) or self._attempt(case, until, feeds or {})
        if (built.ending, built.stage) == ("crash", "parse"):
            self._parser_crash = self._parser_crash or (case, built)
        if not built.passed or feeds is None:
            return built
        if self.gap:
            return self._on_the_cpu(case, feeds, built) if case.own_feeds or case.options.precision == "fp16" else built
        outputs = npz.load(self._folder / "outputs.npz")
        return self._judged(case, feeds, outputs, built, self.title)

    def _rehearsal(self, case: Case, until: str) -> Trial | None:
        """Once the parser has crashed, parse in a fork, so that each further crash does not cost TensorRT's start.

        A fork cannot use CUDA. It is trusted only after it has repeated that crash and parsed a sound model.
        """
        if self._parser_crash is None or self._parser_crash[0] is case:
            return None
        crashed, crash = self._parser_crash
        if self._forks_agree is None:
            again, sound = (self._attempt(item, "parse", {}, fork=True) for item in (crashed, sound_like(case)))
            self._forks_agree = again.repeats(crash) and sound.passed
        if not self._forks_agree:
            return None
        parsed = self._attempt(case, "parse", {}, fork=True)
        return parsed if until == "parse" or parsed.repeats(crash) else None

    def _attempt(self, case: Case, until: str, feeds: Feeds, *, fork: bool = False) -> Trial:
        folder = self._folder
        if until == "run":
            npz.save(folder / "inputs.npz", feeds)
        outcome = self._worker.run(
            "attempt",
            fork=fork,
            model=case.source.path.absolute() if case.source.path else self._written(case.model),
            options=asdict(case.options),
            profiles=case.profiles,
            values=case.values,
            until=until,
            folder=folder,
        )
        result = trial.of_outcome(outcome, self.title, self.names)
        spoilt = result.stage in ("load", "run") or any("cuda" in item.evidence.lower() for item in result.findings)
        if result.ending == "refusal" and spoilt and not (fork or self._worker.worker.forks):
            self._worker.worker.retire()
        return result

    def _on_the_cpu(self, case: Case, feeds: Feeds | None, built: Trial) -> Trial:
        """With no GPU, what the graph itself does to the numbers can still be seen, and the finding says so."""
        in_half = case.options.precision == "fp16"
        outputs = None if feeds is None else self.session.call(graph_jobs.evaluate, case.source, feeds, in_half)
        if feeds is None or outputs is None:
            return built
        return self._judged(case, feeds, outputs, built, f"ONNX Runtime on the CPU{', in FP16,' * in_half}")

    def _judged(self, case: Case, feeds: Feeds, outputs: Feeds, built: Trial, runner: str) -> Trial:
        if any(np.isnan(array).any() for array in feeds.values() if array.dtype.kind == "f"):
            return built  # a part that is handed NaN did not make it
        drawn = any(node.op_type.startswith(_RANDOM) for node in all_nodes(case.model))
        expected = {} if drawn else self.session.call(graph_jobs.evaluate, case.source, feeds) or {}
        findings = tuple(_compare(case, feeds, expected, outputs, runner))
        if findings and findings[0].severity == "error":
            # A mismatch may come from an overflow further up, but NaN is not explained by a mere mismatch.
            marks = (findings[0].code, "output-mismatch")
            return replace(built, ending="wrong-output", stage="run", findings=findings, marks=marks)
        return replace(built, findings=findings if expected else (_UNCOMPARED,))


_UNCOMPARED = Finding("reference-unavailable", "note", "the outputs were not compared: there is no reference for them")


def _compare(case: Case, feeds: Feeds, expected: Feeds, outputs: Feeds, runner: str) -> list[Finding]:
    """An error if the outputs are wrong, as `compare` would find them, or else any doubts about that verdict.

    On random input NaN may be right, so it counts only where the reference has none. On real input it is wrong.
    """
    outputs = dict(outputs)
    for name, array in outputs.items():
        reference = expected.get(name, np.zeros(0))
        if case.own_feeds and array.dtype.kind == "f" and (count := int(np.isnan(array).sum())):
            evidence = f"{count:,} of {array.size:,} values of `{name}`"
            if reference.dtype.kind == "f" and np.isnan(reference).any():
                evidence += ", in the FP32 reference too"
            return [error("output-not-finite", f"{runner} gives NaN", evidence=evidence)]
        if reference.dtype.kind == "f" and reference.shape == array.shape:
            outputs[name] = np.where(np.isnan(reference), np.nan, array)
    comparator = Comparator(TOLERANCES[case.options.precision], case.source.metadata, equal_nan=True)
    comparator.add({name: array for name, array in expected.items() if name in outputs}, outputs, feeds)
    if not (errors := comparator.errors):
        return [caveat for caveat in comparator.caveats if caveat.code == "weak-evidence"]
    evidence = f"{errors[0].message}: {errors[0].evidence}"
    if errors[0].code == "output-not-finite":
        return [error("output-not-finite", f"{runner} gives NaN or infinity", evidence=evidence)]
    return [error("output-mismatch", f"{runner} gives other outputs than the reference", evidence=evidence)]


def names_in(model: onnx.ModelProto) -> set[str]:
    return {name for node in all_nodes(model) for name in (node.name, *node.input, *node.output)}
