"""The stages of `deploy`. Each is a method that returns its `Stage`, or raises to say why it was skipped or failed."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, TypeVar

from trtkit import files
from trtkit.deployment import jobs, next_step
from trtkit.deployment.auto_repair import prepare
from trtkit.deployment.result import Deployment, Qualifier, Stage
from trtkit.engine import profiles
from trtkit.engine.build import build
from trtkit.engine.identity import identify
from trtkit.environment.doctor import doctor
from trtkit.exporter.export import export
from trtkit.exporter.yolo import is_checkpoint
from trtkit.findings import Finding, Report, TrtkitError, as_warning, error, failure, note, warning
from trtkit.findings.result import Result
from trtkit.findings.terminal import plural
from trtkit.graph import source as sources
from trtkit.graph import validation
from trtkit.graph.edits.api import set_batch
from trtkit.graph.outputs.evidence import Verdict
from trtkit.graph.samples import usual_shape
from trtkit.isolation import calls
from trtkit.isolation.progress import Reporter
from trtkit.linter.lint import lint
from trtkit.measure.comparison.result import Comparison
from trtkit.measure.evaluation.evaluate import labelled_images
from trtkit.releases import flavours
from trtkit.releases.targets import resolve
from trtkit.vision.tasks import image_feeds

# These say what the machine lacks, not what is wrong with the model: the stage is skipped, and the rest still run.
_SKIP_CODES = ("tensorrt-missing", "no-gpu", "gpu-arch-unsupported", "reference-unavailable")
_PHOTO_TASKS = ("detect", "segment", "pose", "obb")  # as Ultralytics calls them
_VERIFICATION_IMAGES, _CALIBRATION_IMAGES = 32, 200  # taken from labelled data
_MAX_RUN_SECONDS = 300
_ORDER = ("environment", "export", "lint", "check", "fix", "build", "verify", "benchmark")

T = TypeVar("T")


class _Skipped(Exception):
    """Raised by a stage that has nothing to do or cannot run. The message is the reason."""

    def __init__(self, reason: str, qualifier: Qualifier = "could not run") -> None:
        super().__init__(reason)
        self.qualifier = qualifier


@dataclass(frozen=True)
class Gate:
    """What the user demands of the result: see `deploy`."""

    require: str | None = None
    data: Path | None = None
    max_drop: float | None = None

    @property
    def stages(self) -> tuple[str, ...]:
        return (*_ORDER, "evaluate") if self.data else _ORDER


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
    progress: Reporter
    gate: Gate = Gate()
    stages: dict[str, Stage] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    identity: dict[str, Any] = field(default_factory=dict)
    source: sources.Source | None = None
    linted: Report = field(default_factory=Report)
    onnx: Path | None = None
    reference: sources.Model | None = None  # what the engine should compute
    fixed: Path | None = None
    engine: Path | None = None
    verdict: Verdict = "not established"
    basis: str = "the engine was not run"

    def run(self, model_name: str) -> Deployment:
        given = self.samples  # `check` may choose others
        for name in self.gate.stages:
            self._run_stage(name)
        report = Report([*self._lint_findings(), *self.findings, *self._unmet(self.gate.require)])
        stages, html = list(self.stages.values()), self.folder / "report.html"
        date = datetime.now().astimezone()
        result = Deployment(model_name, stages, self.onnx, self.engine, html, report, self.verdict, self.basis, date)
        options, has_arrays = next_step.sample_options(given, self.gate.data, self.gate.max_drop)
        request = next_step.Request(self.precision, self.ranges, self.plugins, self.flavour, options, has_arrays)
        return replace(result, next_step=next_step.choose(result, request, self.fixed or self.onnx))

    def _lint_findings(self) -> list[Finding]:
        """What `lint` found and no edit repaired. Its errors are predictions, which an engine refutes."""
        if self.linted.errors or self.linted.warnings:
            self.stages["lint"] = replace(self.stages["lint"], qualifier="problems left")
        if self.engine:
            return list(map(as_warning, self.linted))
        if errors := self.linted.errors:
            self.stages["lint"] = replace(self.stages["lint"], status="failed", summary=errors[0].message)
        predicted = {(finding.code, finding.where) for finding in errors}
        self.findings = [finding for finding in self.findings if (finding.code, finding.where) not in predicted]
        return list(self.linted)

    def _unmet(self, require: str | None) -> list[Finding]:
        if require and not self.engine:
            stage, what = self.stages["build"], "an engine was required, and none was built"
        elif require == "verified" and self.verdict != "right":
            stage, what = self.stages["verify"], f"a verified engine was required, and the verdict is: {self.verdict}"
        else:
            return []
        return [error("requirement-unmet", what, where=f"the {stage.name} stage", evidence=stage.summary)]

    def _run_stage(self, name: str) -> None:
        started = time.monotonic()
        self.progress.step(name)
        try:
            stage = getattr(self, name)()
        except _Skipped as reason:
            stage = Stage(name, "skipped", str(reason), qualifier=reason.qualifier)
        except TrtkitError as problem:
            skipped = problem.code in _SKIP_CODES
            message = problem.report[0].message
            stage = Stage(name, "skipped" if skipped else "failed", message, qualifier="could not run")
            asked_for = problem.code == "tensorrt-missing" and self.flavour
            self.findings += map(as_warning, problem.report) if skipped and not asked_for else problem.report
        self.findings += [finding for result in stage.results for finding in result.report]
        self.stages[name] = replace(stage, seconds=time.monotonic() - started)

    def _need(self, name: str, *, unless_skipped: bool = False) -> None:
        stage = self.stages[name]
        if stage.status == "failed":
            raise _Skipped(f"the {name} stage failed", "not reached")
        if stage.status == "skipped" and not unless_skipped:
            raise _Skipped(stage.summary, stage.qualifier)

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
            raise _Skipped("the model is ONNX already", "not needed")
        self.model = self.folder / f"{self.stem}.onnx"
        exported = export(path, self.model, timeout=self.timeout)
        return Stage("export", "ok", f"{self.model.name}, which {exported.summary()}", results=[exported])

    def lint(self) -> Stage:
        """Uses only the support tables, since the build stage runs the real builder."""
        self._need("export", unless_skipped=True)
        self.source = source = sources.read(self.model)
        Report(validation.check(source)).require()
        self.onnx = source.files[0] if source.files else sources.save(source.proto, self.folder / f"{self.stem}.onnx")
        self.linted = _without_skip_note(lint(source, self._target(), judge="tables", plugins=self.plugins))
        self.reference = self.onnx
        if "export-baked-shape" in self.linted.codes:  # the model itself is right for one batch size only
            with contextlib.suppress(TrtkitError):
                self.reference = set_batch(source, "dynamic").model
        count = len(self.linted.errors + self.linted.warnings)
        problems = plural(count, "problem") if count else "no problems"
        return Stage("lint", "ok", f"{problems} for {resolve(self._target()).title}")

    def _target(self) -> str | None:
        missing = {"rtx": "rtx", "tensorrt": "10"}.get(self.flavour or "")  # if the one asked for is not installed
        return "rtx" if self.identity.get("flavour") == "rtx" else self.identity.get("tensorrt", missing)

    def check(self) -> Stage:
        self._need("lint")
        assert self.source and self.onnx
        source = self.source
        if self.gate.data and self.samples.is_random:
            count = _CALIBRATION_IMAGES if self.precision == "int8" else _VERIFICATION_IMAGES
            chosen = self._in_child("ONNX Runtime", labelled_images, self.reference, self.gate.data, count)
            self.samples = replace(self.samples, images=chosen)
        self.ranges = self.ranges or self._default_ranges(source)
        profiles.check(source, self.ranges, []).require()
        self.samples = replace(self.samples, shapes=profiles.opt_shapes(self.ranges))
        if self.samples.is_random and source.metadata.get("task") in _PHOTO_TASKS:
            self.samples = replace(self.samples, images=_ultralytics_photos())
        if self.samples.is_random:
            advice = "give real samples: overflow and lost accuracy may show only on them"
            self.findings.append(note("weak-evidence", "the model was checked on random input", help=advice))
        backend, found = self._in_child("ONNX Runtime", jobs.try_model, self.reference, self.samples)
        return Stage("check", "ok", found.after(f"runs in {backend}"), picture=found.picture, score=found.score)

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
        edit = prepare(self.source, self._target(), self.linted, self.precision, self.samples)
        if edit is None:
            if self.linted.errors or self.linted.warnings:
                raise _Skipped("no repair is known for what lint found")
            raise _Skipped("the model needs no change", "not needed")
        self.linted = _without_skip_note(lint(edit, self._target(), judge="tables", plugins=self.plugins))
        if "fp16-overflow" in edit.report.codes:
            self.linted = Report(finding for finding in self.linted if finding.code != "fp16-overflow")
        others = (finding for finding in _without_skip_note(edit.report) if finding not in self.linted.findings)
        edit = replace(edit, original=sources.read(original), report=Report(map(as_warning, others)))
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
        )
        self.engine = built.path
        summary = "reused from an identical build" if built.reused else f"built in {built.record.build_seconds:.1f} s"
        return Stage("build", "ok", f"{built.path.name}, {summary}", results=[built])

    def verify(self) -> Stage:
        self._need("build")
        try:
            if not self.identity["gpu"]:
                advice = "run this again on the machine that will use the engine"
                raise failure("no-gpu", "there is no GPU to run the engine on", help=advice)
            self._need("check")
            comparison, found = self._in_child(
                "TensorRT", jobs.verify, self.reference, self.engine, self.samples, self.plugins
            )
        except TrtkitError as problem:
            if problem.code not in _SKIP_CODES or self.stages["check"].status != "ok":
                raise
            self.findings += map(as_warning, problem.report)
            return self._verify_on_cpu(problem.report[0].message)
        self.verdict, self.basis = comparison.verdict, comparison.basis
        status: Literal["ok", "failed"] = "ok" if comparison.passed else "failed"
        stage = Stage("verify", status, found.after(_outcome(comparison)), results=[comparison], picture=found.picture)
        return replace(stage, score=found.score, qualifier="" if self.verdict == "right" else "inconclusive")

    def _verify_on_cpu(self, reason: str) -> Stage:
        """The graph that TensorRT was given can show that the engine is wrong, though never that it is right."""
        built = self._built_graph()
        comparison = self._in_child("ONNX Runtime", jobs.verify_graph, self.reference, built, self.samples, self.ranges)
        if built.is_(self.reference):  # it was compared with itself, which only shows that it runs
            self.findings += [as_warning(finding) for finding in comparison.report if finding.severity != "note"]
            raise _Skipped(f"{reason}; the graph that was built is the model itself")
        self.basis = f"the engine was not run; its graph is {comparison.verdict} on the CPU, by {comparison.basis}"
        summary = f"{reason}; on the CPU, the graph that was built is {_outcome(comparison)}"
        if comparison.verdict == "wrong":
            self.verdict = "wrong"
            return Stage("verify", "failed", summary, results=[comparison], on_cpu=True)
        weakened = replace(comparison, report=Report(map(as_warning, comparison.report)))
        return Stage("verify", "skipped", summary, results=[weakened], on_cpu=True)

    def _built_graph(self) -> jobs.BuiltGraph:
        converted = self.precision == "fp16" and resolve(self._target()).has_feature("strong-types")
        return jobs.BuiltGraph(self.fixed or self._need_model(), converted and self.engine is not None)

    def _engine_runs(self) -> bool:
        unsupported = any(item.code == "gpu-arch-unsupported" for item in self.findings)
        return bool(self.engine and self.identity["gpu"] and not unsupported)

    def evaluate(self) -> Stage:
        """Scores the engine beside the model or, without a GPU, the graph that it was built from."""
        self._need_model()
        assert self.gate.data
        models: list[Any] = [self.reference] if self.stages["check"].status == "ok" else []
        if self._engine_runs():
            models.append(self.engine)
        elif models and not (built := self._built_graph()).is_(self.reference):
            models.append(built)
        if self.gate.max_drop is not None and len(models) < 2:
            self.findings.append(warning("check-skipped", "no drop was measured, since only one side can run here"))
        if not models:
            raise _Skipped("nothing here can run the model")
        job = functools.partial(jobs.score, models, self.gate.data, self.gate.max_drop, self.plugins)
        result = calls.call("the evaluation", job, timeout=self.timeout)
        stage = Stage("evaluate", "ok" if result.passed else "failed", result.headline(), results=[result])
        return replace(stage, on_cpu=not self._engine_runs())

    def benchmark(self) -> Stage:
        self._need_model()
        timings: list[Result] = []
        summaries = []
        if self._engine_runs():
            on_gpu = self._in_child("TensorRT", jobs.time_engine, self.engine, self.samples, self.plugins)
            summaries.append(f"engine {on_gpu[0].median_ms:.3f} ms with copies, {on_gpu[1].median_ms:.3f} ms alone")
            timings += on_gpu
        if self.stages["check"].status == "ok":
            on_cpu = self._in_child("ONNX Runtime", jobs.time_model, self.reference, self.samples)
            summaries.append(f"ONNX Runtime on the CPU {on_cpu.median_ms:.3f} ms")
            if not timings:
                summaries.append("no engine was timed")
            timings.append(on_cpu)
        if not timings:
            raise _Skipped("nothing here can run the model")
        return Stage("benchmark", "ok", "; ".join(summaries), results=timings, on_cpu=not self._engine_runs())


def _outcome(comparison: Comparison) -> str:
    detail = comparison.task.summary if comparison.task else comparison.basis
    if comparison.report.errors:
        detail = comparison.report[0].message
    return f"{comparison.verdict} ({detail})"


def _ultralytics_photos() -> list[Path] | None:
    """The sample photos that Ultralytics installs: better than random input when the user gives no images."""
    spec = importlib.util.find_spec("ultralytics")
    if not spec or not spec.origin:
        return None
    return sorted(Path(spec.origin).with_name("assets").glob("*.jpg")) or None


def _without_skip_note(findings: Iterable[Finding]) -> Report:
    """Drop lint's note that it did not run TensorRT itself, since the build stage does."""
    return Report(finding for finding in findings if (finding.code, finding.severity) != ("check-skipped", "note"))
