"""The stages of `deploy`. Each returns its `Stage`, or says why it could not run."""

from __future__ import annotations

import functools
import importlib.util
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from trtkit import files
from trtkit.deployment import jobs
from trtkit.deployment.auto_repair import prepare
from trtkit.deployment.result import Stage
from trtkit.engine import profiles
from trtkit.engine.build import build
from trtkit.engine.identity import identify
from trtkit.environment.doctor import doctor
from trtkit.exporter.export import export
from trtkit.exporter.yolo import is_checkpoint
from trtkit.findings import Finding, Report, TrtkitError, as_warning, failure
from trtkit.findings.result import Result
from trtkit.graph import source as sources
from trtkit.graph import validation
from trtkit.graph.samples import usual_shape
from trtkit.isolation import calls
from trtkit.isolation.progress import Progress
from trtkit.linter.lint import lint
from trtkit.releases import flavours
from trtkit.releases.targets import resolve
from trtkit.vision.tasks import image_feeds

# These say what the machine lacks, not what is wrong with the model: the stage is skipped, and the flow goes on.
_CANNOT = ("tensorrt-missing", "no-gpu", "gpu-arch-unsupported", "reference-unavailable")
_TRIAL_SECONDS = 300

T = TypeVar("T")


class _Skipped(Exception):
    pass


@dataclass
class Flow:
    model: sources.Model
    folder: Path
    stem: str
    precision: str
    ranges: list[profiles.Profile]
    samples: jobs.Samples
    plugins: list[Path]
    flavour: str | None
    timeout: float | None
    progress: Callable[[Progress], None] | None
    stages: list[Stage] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    identity: dict[str, Any] = field(default_factory=dict)
    source: sources.Source | None = None
    linted: Report = field(default_factory=Report)
    onnx: Path | None = None
    fixed: Path | None = None
    engine: Path | None = None

    def run(self, step: Callable[[], Stage]) -> None:
        name, started = step.__name__, time.monotonic()
        if self.progress:
            self.progress(Progress(name, "", None, 0))
        try:
            stage = step()
        except _Skipped as reason:
            stage = Stage(name, "skipped", str(reason))
        except TrtkitError as problem:
            lacking = problem.code in _CANNOT
            stage = Stage(name, "skipped" if lacking else "failed", problem.report[0].message)
            self.findings += map(as_warning, problem.report) if lacking else problem.report
        self.findings += [finding for result in stage.results for finding in result.report]
        self.stages.append(replace(stage, seconds=time.monotonic() - started))

    def _done(self, name: str) -> Stage:
        return next(stage for stage in self.stages if stage.name == name)

    def _need(self, name: str, *, unless_skipped: bool = False) -> None:
        stage = self._done(name)
        if stage.status == "failed":
            raise _Skipped(f"the {name} stage failed")
        if stage.status == "skipped" and not unless_skipped:
            raise _Skipped(stage.summary)

    def _need_model(self) -> Path:
        self._need("lint")
        self._need("check", unless_skipped=True)
        assert self.onnx
        return self.onnx

    def _need_engine(self) -> Path:
        self._need("build")
        if not self.identity["gpu"]:
            raise failure(
                "no-gpu",
                "there is no GPU to run the engine on",
                help="run this again on the machine that will use the engine",
            )
        assert self.engine
        return self.engine

    def _trial(self, what: str, function: Callable[..., T], *arguments: Any) -> T:
        limit = self.timeout and min(self.timeout, _TRIAL_SECONDS)
        return calls.call(what, functools.partial(function, *arguments), timeout=limit)

    def environment(self) -> Stage:
        examined = [
            finding for finding in doctor(trial=False) if finding.severity != "note" and finding.code not in _CANNOT
        ]
        try:
            self.identity = identity = identify(self.flavour)
        except TrtkitError as problem:
            if problem.code in _CANNOT:
                raise
            raise TrtkitError([*examined, *problem.report]) from None
        self.findings += map(as_warning, examined)
        gpu = identity["gpu"].get("name", "no GPU")
        return Stage(
            "environment",
            "ok",
            f"{flavours.TITLES[identity['flavour']]} {identity['tensorrt']}, {gpu}, {identity['platform']}",
        )

    def export(self) -> Stage:
        path = Path(self.model).expanduser() if isinstance(self.model, files.PATHS) else None
        if path is None or not is_checkpoint(path):
            raise _Skipped("the model is ONNX already")
        self.model = self.folder / f"{self.stem}.onnx"
        exported = export(path, self.model, timeout=self.timeout)
        return Stage("export", "ok", f"{self.model.name}, which {exported.summary()}", results=[exported])

    def lint(self) -> Stage:
        """By the tables alone: the real builder has the last word in its own stage."""
        self._need("export", unless_skipped=True)
        self.source = source = sources.read(self.model)
        Report(validation.check(source)).require()
        self.onnx = source.files[0] if source.files else sources.save(source.proto, self.folder / f"{self.stem}.onnx")
        self.linted = _without_caveat(lint(source, self._target(), judge="tables"))
        problems = len(self.linted.errors + self.linted.warnings)
        return Stage(
            "lint", "ok", f"{problems or 'no'} problem{'s' * (problems != 1)} for {resolve(self._target()).title}"
        )

    def _target(self) -> str | None:
        return "rtx" if self.identity.get("flavour") == "rtx" else self.identity.get("tensorrt")

    def check(self) -> Stage:
        self._need("lint")
        assert self.source and self.onnx
        source = self.source
        self.ranges = self.ranges or self._default_ranges(source)
        profiles.check(source, self.ranges, []).require()
        self.samples = replace(self.samples, shapes=profiles.opt_shapes(self.ranges))
        if self.samples.feeds is None and self.samples.images is None and source.metadata.get("task") == "detect":
            self.samples = replace(self.samples, images=_ultralytics_photos())
        summary, picture = self._trial("ONNX Runtime", jobs.try_model, self.onnx, self.samples)
        return Stage("check", "ok", summary, picture=picture)

    def _default_ranges(self, source: sources.Source) -> list[profiles.Profile]:
        """For each dynamic input, the range that holds the samples and a batch of one."""
        feeds, images, profile = self.samples.feeds or [], self.samples.images, {}
        for name, spec in source.inputs.items():
            arrays = [feed.get(name) if isinstance(feed, Mapping) else feed for feed in feeds]
            shapes = [array.shape for array in arrays if array is not None and spec.accepts(array.shape)]
            if spec.dynamic and images is not None:
                shapes += [feed[name].shape for feed in image_feeds(source, images)]
            shapes += filter(None, [usual_shape(spec, source.metadata)])
            if spec.dynamic and shapes:
                least, most = (tuple(map(pick, zip(*shapes, strict=True))) for pick in (min, max))
                profile[name] = profiles.ShapeRange(least, shapes[0], most)
        return [profile] if profile else []

    def fix(self) -> Stage:
        original = self._need_model()
        assert self.source
        try:
            edit = prepare(self.source, self._target(), self.linted, self.precision, self.samples)
        finally:
            self.findings += map(as_warning, self.linted)
        if edit is None:
            raise _Skipped("the model needs no change")
        if self.linted.errors or self.linted.warnings:  # the edit's report holds what is left of these
            self.findings = [finding for finding in self.findings if finding not in map(as_warning, self.linted)]
        edit = replace(edit, original=sources.read(original), report=_without_caveat(map(as_warning, edit.report)))
        edit = edit.save(self.folder / f"{self.stem}-fixed-{self.precision}.onnx")
        self.fixed = edit.path
        return Stage("fix", "ok", f"{len(edit.changes)} changes. {edit.summary()}", results=[edit])

    def build(self) -> Stage:
        model = self._need_model()
        self._need("fix", unless_skipped=True)
        self._need("environment")
        built = build(
            self.fixed or model,
            self.folder / f"{self.stem}-{self.precision}.engine",
            precision=self.precision,
            shapes=self.ranges,
            plugins=self.plugins,
            flavour=self.flavour,
            timeout=self.timeout,
            progress=self.progress and self._building,
        )
        self.engine = built.path
        summary = "reused from an identical build" if built.reused else f"built in {built.record.build_seconds:.1f} s"
        return Stage("build", "ok", f"{built.path.name}, {summary}", results=[built])

    def _building(self, step: Progress) -> None:
        if self.progress:
            self.progress(replace(step, stage="build", detail=step.detail or step.stage))

    def verify(self) -> Stage:
        engine = self._need_engine()
        self._need("check")
        comparison, result, picture = self._trial(
            "TensorRT", jobs.verify, self.onnx, engine, self.samples, self.plugins
        )
        summary = comparison.task.summary if comparison.task else f"{len(comparison.outputs)} outputs compared"
        return Stage(
            "verify", "ok" if comparison.passed else "failed", summary + result, results=[comparison], picture=picture
        )

    def benchmark(self) -> Stage:
        model = self._need_model()
        timings: list[Result] = []
        summaries = []
        if (
            self.engine
            and self.identity["gpu"]
            and not any(item.code == "gpu-arch-unsupported" for item in self.findings)
        ):
            on_gpu = self._trial("TensorRT", jobs.time_engine, self.engine, self.samples, self.plugins)
            summaries.append(f"engine {on_gpu[0].median_ms:.3f} ms with copies, {on_gpu[1].median_ms:.3f} ms alone")
            timings += on_gpu
        if self._done("check").status == "ok":
            on_cpu = self._trial("ONNX Runtime", jobs.time_model, model, self.samples)
            summaries.append(
                f"ONNX Runtime on the CPU {on_cpu.median_ms:.3f} ms" + ("" if timings else "; no engine was timed")
            )
            timings.append(on_cpu)
        if not timings:
            raise _Skipped("nothing here can run the model")
        return Stage("benchmark", "ok", "; ".join(summaries), results=timings)


def _ultralytics_photos() -> list[Path] | None:
    """The sample photos that Ultralytics installs: better evidence than random input, for want of the user's own."""
    spec = importlib.util.find_spec("ultralytics")
    return sorted(Path(spec.origin).with_name("assets").glob("*.jpg")) or None if spec and spec.origin else None


def _without_caveat(findings: Iterable[Finding]) -> Report:
    """Lint's note that it did not ask TensorRT itself is moot here: the build stage does."""
    return Report(finding for finding in findings if (finding.code, finding.severity) != ("check-skipped", "note"))
