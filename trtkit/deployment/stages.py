"""The stages of `deploy`. Each is a method that returns its `Stage`, or raises to say why it was skipped or failed."""

from __future__ import annotations

import functools
import importlib.util
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, TypeVar

from trtkit import files
from trtkit.deployment import jobs
from trtkit.deployment.auto_repair import prepare
from trtkit.deployment.result import Deployment, Stage
from trtkit.engine import profiles
from trtkit.engine.build import build
from trtkit.engine.identity import identify
from trtkit.environment.doctor import doctor
from trtkit.exporter.export import export
from trtkit.exporter.yolo import is_checkpoint
from trtkit.findings import Finding, Report, TrtkitError, as_warning, failure
from trtkit.findings.result import Result
from trtkit.findings.terminal import plural
from trtkit.graph import source as sources
from trtkit.graph import validation
from trtkit.graph.samples import usual_shape
from trtkit.isolation import calls
from trtkit.isolation.progress import Progress
from trtkit.linter.lint import lint
from trtkit.releases import flavours
from trtkit.releases.targets import resolve
from trtkit.vision.tasks import image_feeds

# These say what the machine lacks, not what is wrong with the model: the stage is skipped, and the rest still run.
_SKIP_CODES = ("tensorrt-missing", "no-gpu", "gpu-arch-unsupported", "reference-unavailable")
_MAX_RUN_SECONDS = 300
_ORDER = ("environment", "export", "lint", "check", "fix", "build", "verify", "benchmark")

T = TypeVar("T")


class _Skipped(Exception):
    """Raised by a stage that has nothing to do or cannot run. The message is the reason."""


@dataclass
class DeployStages:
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
    stages: dict[str, Stage] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    identity: dict[str, Any] = field(default_factory=dict)
    source: sources.Source | None = None
    linted: Report = field(default_factory=Report)
    onnx: Path | None = None
    fixed: Path | None = None
    engine: Path | None = None

    def run(self, model_name: str) -> Deployment:
        for name in _ORDER:
            self._run_stage(name)
        html = self.folder / "report.html"
        return Deployment(model_name, list(self.stages.values()), self.onnx, self.engine, html, Report(self.findings))

    def _run_stage(self, name: str) -> None:
        started = time.monotonic()
        if self.progress:
            self.progress(Progress(name, "", None, 0))
        try:
            stage = getattr(self, name)()
        except _Skipped as reason:
            stage = Stage(name, "skipped", str(reason))
        except TrtkitError as problem:
            skipped = problem.code in _SKIP_CODES
            stage = Stage(name, "skipped" if skipped else "failed", problem.report[0].message)
            self.findings += map(as_warning, problem.report) if skipped else problem.report
        self.findings += [finding for result in stage.results for finding in result.report]
        self.stages[name] = replace(stage, seconds=time.monotonic() - started)

    def _need(self, name: str, *, unless_skipped: bool = False) -> None:
        stage = self.stages[name]
        if stage.status == "failed":
            raise _Skipped(f"the {name} stage failed")
        if stage.status == "skipped" and not unless_skipped:
            raise _Skipped(stage.summary)

    def _need_model(self) -> Path:
        self._need("lint")
        self._need("check", unless_skipped=True)
        assert self.onnx
        return self.onnx

    def _in_child(self, what: str, function: Callable[..., T], *arguments: Any) -> T:
        limit = self.timeout and min(self.timeout, _MAX_RUN_SECONDS)
        return calls.call(what, functools.partial(function, *arguments), timeout=limit)

    def environment(self) -> Stage:
        problems = [item for item in doctor(trial=False) if item.severity != "note" and item.code not in _SKIP_CODES]
        try:
            self.identity = identity = identify(self.flavour)
        except TrtkitError as problem:
            if problem.code in _SKIP_CODES:
                raise
            raise TrtkitError([*problems, *problem.report]) from None
        self.findings += map(as_warning, problems)
        title, gpu = flavours.TITLES[identity["flavour"]], identity["gpu"].get("name", "no GPU")
        return Stage("environment", "ok", f"{title} {identity['tensorrt']}, {gpu}, {identity['platform']}")

    def export(self) -> Stage:
        path = Path(self.model).expanduser() if isinstance(self.model, files.PATHS) else None
        if path is None or not is_checkpoint(path):
            raise _Skipped("the model is ONNX already")
        self.model = self.folder / f"{self.stem}.onnx"
        exported = export(path, self.model, timeout=self.timeout)
        return Stage("export", "ok", f"{self.model.name}, which {exported.summary()}", results=[exported])

    def lint(self) -> Stage:
        """Uses only the support tables, since the build stage runs the real builder."""
        self._need("export", unless_skipped=True)
        self.source = source = sources.read(self.model)
        Report(validation.check(source)).require()
        self.onnx = source.files[0] if source.files else sources.save(source.proto, self.folder / f"{self.stem}.onnx")
        self.linted = _without_skip_note(lint(source, self._target(), judge="tables"))
        count = len(self.linted.errors + self.linted.warnings)
        problems = plural(count, "problem") if count else "no problems"
        return Stage("lint", "ok", f"{problems} for {resolve(self._target()).title}")

    def _target(self) -> str | None:
        return "rtx" if self.identity.get("flavour") == "rtx" else self.identity.get("tensorrt")

    def check(self) -> Stage:
        self._need("lint")
        assert self.source and self.onnx
        source = self.source
        self.ranges = self.ranges or self._default_ranges(source)
        profiles.check(source, self.ranges, []).require()
        self.samples = replace(self.samples, shapes=profiles.opt_shapes(self.ranges))
        if self.samples.is_random and source.metadata.get("task") == "detect":
            self.samples = replace(self.samples, images=_ultralytics_photos())
        summary, picture = self._in_child("ONNX Runtime", jobs.try_model, self.onnx, self.samples)
        return Stage("check", "ok", summary, picture=picture)

    def _default_ranges(self, source: sources.Source) -> list[profiles.Profile]:
        """For each dynamic input, the range that covers the samples and a batch of one."""
        feeds, images, profile = self.samples.feeds or [], self.samples.images, {}
        for name, spec in source.inputs.items():
            arrays = [feed.get(name) if isinstance(feed, Mapping) else feed for feed in feeds]
            shapes = [array.shape for array in arrays if array is not None and spec.accepts(array.shape)]
            if spec.dynamic and images is not None:
                shapes += [feed[name].shape for feed in image_feeds(source, images)]
            shapes += filter(None, [usual_shape(spec, source.metadata)])
            if spec.dynamic and shapes:
                axes = list(zip(*shapes, strict=True))
                profile[name] = profiles.ShapeRange(tuple(map(min, axes)), shapes[0], tuple(map(max, axes)))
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
        if self.linted.errors or self.linted.warnings:  # the edit's report has those that remain
            self.findings = [finding for finding in self.findings if finding not in map(as_warning, self.linted)]
        edit = replace(edit, original=sources.read(original), report=_without_skip_note(map(as_warning, edit.report)))
        edit = edit.save(self.folder / f"{self.stem}-fixed-{self.precision}.onnx")
        self.fixed = edit.path
        return Stage("fix", "ok", f"{plural(len(edit.changes), 'change')}. {edit.summary()}", results=[edit])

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
            progress=self.progress and self._report_build_progress,
        )
        self.engine = built.path
        summary = "reused from an identical build" if built.reused else f"built in {built.record.build_seconds:.1f} s"
        return Stage("build", "ok", f"{built.path.name}, {summary}", results=[built])

    def _report_build_progress(self, step: Progress) -> None:
        if self.progress:
            self.progress(replace(step, stage="build", detail=step.detail or step.stage))

    def verify(self) -> Stage:
        self._need("build")
        if not self.identity["gpu"]:
            advice = "run this again on the machine that will use the engine"
            raise failure("no-gpu", "there is no GPU to run the engine on", help=advice)
        self._need("check")
        comparison, predictions, picture = self._in_child(
            "TensorRT", jobs.verify, self.onnx, self.engine, self.samples, self.plugins
        )
        summary = (
            comparison.task.summary if comparison.task else f"{plural(len(comparison.outputs), 'output')} compared"
        )
        status: Literal["ok", "failed"] = "ok" if comparison.passed else "failed"
        return Stage("verify", status, summary + predictions, results=[comparison], picture=picture)

    def benchmark(self) -> Stage:
        model = self._need_model()
        timings: list[Result] = []
        summaries = []
        gpu_unsupported = any(item.code == "gpu-arch-unsupported" for item in self.findings)
        if self.engine and self.identity["gpu"] and not gpu_unsupported:
            on_gpu = self._in_child("TensorRT", jobs.time_engine, self.engine, self.samples, self.plugins)
            summaries.append(f"engine {on_gpu[0].median_ms:.3f} ms with copies, {on_gpu[1].median_ms:.3f} ms alone")
            timings += on_gpu
        if self.stages["check"].status == "ok":
            on_cpu = self._in_child("ONNX Runtime", jobs.time_model, model, self.samples)
            summaries.append(f"ONNX Runtime on the CPU {on_cpu.median_ms:.3f} ms")
            if not timings:
                summaries.append("no engine was timed")
            timings.append(on_cpu)
        if not timings:
            raise _Skipped("nothing here can run the model")
        return Stage("benchmark", "ok", "; ".join(summaries), results=timings)


def _ultralytics_photos() -> list[Path] | None:
    """The sample photos that Ultralytics installs: better than random input when the user gives no images."""
    spec = importlib.util.find_spec("ultralytics")
    if not spec or not spec.origin:
        return None
    return sorted(Path(spec.origin).with_name("assets").glob("*.jpg")) or None


def _without_skip_note(findings: Iterable[Finding]) -> Report:
    """Drop lint's note that it did not run TensorRT itself, since the build stage does."""
    return Report(finding for finding in findings if (finding.code, finding.severity) != ("check-skipped", "note"))
