"""Export a torch module with either exporter, and record torch's outputs on inputs that expose a bad trace."""

from __future__ import annotations

import contextlib
import io
import logging
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from trtkit.exporter.verification import ExportCheck, Traced
from trtkit.findings import Finding, failure, warning
from trtkit.findings.terminal import plural

Axes = Mapping[str, Mapping[int, str]]

_DYNAMO_OPSET = 18  # the lowest opset that the dynamo exporter writes natively


class ModuleExporter:
    """Exports one module. It is put in eval mode for each use, and its mode is restored afterwards."""

    def __init__(
        self,
        module: Any,
        example: Any,
        inputs: Sequence[str] | None,
        outputs: Sequence[str] | None,
        dynamic: bool | Axes,
    ) -> None:
        self._torch: Any = sys.modules.get("torch")
        if self._torch is None or not isinstance(module, self._torch.nn.Module):
            advice = "pass a torch.nn.Module with its weights loaded, or the path of Ultralytics weights"
            raise failure("invalid-argument", f"a {type(module).__name__} cannot be exported", help=advice)
        if example is None:
            raise failure(
                "invalid-argument",
                "a module needs an example of its input",
                help="pass one, such as example=torch.rand(1, 3, 224, 224)",
            )
        parallel = self._torch.nn.DataParallel | self._torch.nn.parallel.DistributedDataParallel
        self._module = module.module if isinstance(module, parallel) else getattr(module, "_orig_mod", module)
        device = next((tensor.device for tensor in (*self._module.parameters(), *self._module.buffers())), None)
        self._example = [
            self._torch.as_tensor(item, device=device).detach()
            for item in (example if isinstance(example, tuple | list) else [example])
        ]
        self._inputs = _names("input", inputs, len(self._example))
        self._axes = self._checked_axes(dynamic)
        self._findings: list[Finding] = []
        if any(part.training and _differs_in_training(part) for part in self._module.modules()):
            advice = "call `model.eval()` before you compare results or run it yourself"
            self._findings.append(
                warning(
                    "export-training-mode",
                    "the module was in training mode, and was exported in eval mode",
                    help=advice,
                )
            )
        first = self._first_run()
        self._outputs = _names("output", outputs, len(first))
        self._cases = [self._case("example", "the example", self._example, first), *self._other_cases()]

    def _checked_axes(self, dynamic: bool | Axes) -> dict[str, dict[int, str]]:
        ranks = {name: tensor.dim() for name, tensor in zip(self._inputs, self._example, strict=True)}
        if not isinstance(dynamic, Mapping):
            return {name: {0: "batch"} for name, rank in ranks.items() if dynamic and rank}
        for name, axes in dynamic.items():
            if (
                name not in ranks
                or not isinstance(axes, Mapping)
                or not all(-ranks[name] <= axis < ranks[name] for axis in axes)
            ):
                advice = f"write dynamic={{{self._inputs[0]!r}: {{0: 'batch'}}}}; output axes are inferred"
                raise failure(
                    "invalid-argument",
                    f"`{name}` is not an input, or has no such axes",
                    evidence=f"inputs and their ranks: {ranks}",
                    help=advice,
                )
        return {name: {axis % ranks[name]: title for axis, title in axes.items()} for name, axes in dynamic.items()}

    @contextlib.contextmanager
    def _eval_mode(self) -> Iterator[None]:
        modes = [(part, part.training) for part in self._module.modules()]
        self._module.eval()
        try:
            yield
        finally:
            for part, training in modes:
                part.training = training

    def _run(self, inputs: list[Any]) -> list[np.ndarray]:
        torch = self._torch
        # On a GPU, TF32 rounding could be larger than the error of a wrong export.
        with self._eval_mode(), torch.no_grad(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            results = torch.utils._pytree.tree_leaves(self._module(*(tensor.clone() for tensor in inputs)))
        return [result.detach().cpu().numpy().copy() for result in results if isinstance(result, torch.Tensor)]

    def _first_run(self) -> list[np.ndarray]:
        try:
            first, second = self._run(self._example), self._run(self._example)
        except Exception as problem:
            raise failure(
                "export-failed",
                "the module does not run on the example",
                evidence=f"{type(problem).__name__}: {problem}",
            ) from problem
        if not first or any(array.dtype.kind == "f" and np.isnan(array).any() for array in first):
            raise failure(
                "export-failed", "the module returns NaN or no tensor on the example", help="give a realistic example"
            )
        if not all(np.allclose(one, other, rtol=1e-4, atol=1e-5) for one, other in zip(first, second, strict=True)):
            advice = "look for F.dropout without `training=self.training`, random numbers, or state kept between calls"
            raise failure(
                "export-training-mode",
                "the module gives different results on the same input, even in eval mode",
                help=advice,
            )
        return first

    def _case(self, kind: Any, title: str, inputs: list[Any], expected: list[np.ndarray]) -> ExportCheck:
        feeds = {name: tensor.cpu().numpy().copy() for name, tensor in zip(self._inputs, inputs, strict=True)}
        return ExportCheck(kind, title, feeds, expected)

    def _other_cases(self) -> Iterator[ExportCheck]:
        torch, generator = self._torch, self._torch.Generator().manual_seed(0)
        changes = {
            "negated values": lambda tensor: -tensor,
            "smaller values": lambda tensor: tensor * 0.01,
            "random values": lambda tensor: (
                torch.rand(tensor.shape, generator=generator).to(tensor) * (1 + 2 * tensor.abs().max())
            ),
        }
        for title, change in changes.items():
            inputs = [
                change(tensor)
                if tensor.is_floating_point() and tensor.numel()
                else tensor.flip(list(range(tensor.dim())))
                for tensor in self._example
            ]
            with contextlib.suppress(Exception):  # the module may reject values outside its domain
                expected = self._run(inputs)
                if all(np.isfinite(array).all() for array in expected):
                    yield self._case("values", title, inputs, expected)
        single = self._resized_example(lambda axis, size: 1 if axis == 0 else size)
        if any(one.shape != other.shape for one, other in zip(single, self._example, strict=True)):
            with contextlib.suppress(Exception):  # `squeeze` treats a batch of one differently, and the module may too
                yield self._case("shape", "a batch of one", single, self._run(single))
        if self._axes:
            inputs = self._resized_example(lambda axis, size: size + 2 if axis == 0 else size * 2)
            title = "shape " + " and ".join(str(tuple(tensor.shape)) for tensor in inputs)
            try:
                yield self._case("shape", title, inputs, self._run(inputs))
            except Exception as problem:
                advice = "make only those axes dynamic that the module can vary"
                raise failure(
                    "export-baked-shape",
                    f"the module itself does not run at {title}",
                    evidence=str(problem),
                    help=advice,
                ) from problem

    def _resized_example(self, new_size: Any) -> list[Any]:
        """The example with its dynamic axes resized, and filled by repeating it. Axes of one name stay equal."""
        inputs = []
        sizes: dict[str, int] = {}
        for name, tensor in zip(self._inputs, self._example, strict=True):
            for axis, title in self._axes.get(name, {}).items():
                size = sizes.setdefault(title, new_size(axis, tensor.shape[axis]))
                indices = self._torch.arange(size, device=tensor.device)
                longer = tensor.index_select(axis, indices % tensor.shape[axis])
                if tensor.is_floating_point():  # identical copies would hide data mixed between them
                    scale = (0.7 ** (indices // tensor.shape[axis])).to(tensor)
                    longer = longer * scale.reshape(-1, *[1] * (tensor.dim() - axis - 1))
                tensor = longer
            inputs.append(tensor)
        return inputs

    def trace(self, exporter: str, folder: Path, opset: int) -> Traced:
        path, example = folder / f"{exporter}.onnx", self._example
        options: dict[str, Any] = {
            "input_names": self._inputs,
            "output_names": self._outputs,
            "dynamo": exporter == "dynamo",
        }
        if exporter == "dynamo":
            example = self._resized_example(lambda axis, size: max(size, 2))  # dynamo treats a size of 1 as a constant
            options["opset_version"] = max(opset, _DYNAMO_OPSET)
            options["dynamic_shapes"] = tuple(self._axes.get(name) for name in self._inputs) if self._axes else None
        else:
            options |= {"opset_version": opset, "dynamic_axes": self._axes | self._output_axes()}
        try:
            with self._eval_mode(), _quiet() as caught:
                self._torch.onnx.export(self._module, tuple(tensor.clone() for tensor in example), str(path), **options)
        except Exception as problem:
            cause = problem.__cause__ or problem
            raise failure(
                "export-failed",
                f"the {exporter} exporter failed with {type(cause).__name__}",
                evidence=str(cause).strip()[:800],
            ) from problem
        findings = [
            warning(
                "export-traced-branch",
                "a tensor's value was read in Python, and is now a constant",
                where=f"{item.filename}, line {item.lineno}",
                help="the checks found no effect; make sure that none of your inputs takes another path",
            )
            for item in caught
            if item.category.__name__ == "TracerWarning"
            and "site-packages/torch/" not in Path(item.filename).as_posix()
        ]
        return Traced(path, f"torch {self._torch.__version__} ({exporter})", self._cases, self._findings + findings)

    def _output_axes(self) -> dict[str, dict[int, str]]:
        """The output axes that change with the dynamic inputs, under an input's name where they equal it."""
        first, last = self._cases[0], self._cases[-1]
        known = {
            (first.feeds[name].shape[axis], last.feeds[name].shape[axis], axis): title
            for name, axes in self._axes.items()
            for axis, title in axes.items()
        }
        return {
            name: {
                axis: known.get((*sizes, axis), f"{name}_axis{axis}")
                for axis, sizes in enumerate(zip(one.shape, other.shape, strict=False))
                if sizes[0] != sizes[1]
            }
            for name, one, other in zip(self._outputs, first.expected, last.expected, strict=False)
        }


def _names(kind: str, given: Sequence[str] | None, count: int) -> list[str]:
    if given is None:
        return [kind] if count == 1 else [f"{kind}{index}" for index in range(count)]
    names = [given] if isinstance(given, str) else list(given)
    if len(set(names)) != count or len(names) != count:
        raise failure(
            "invalid-argument",
            f"the module has {plural(count, kind)}, so it needs {plural(count, 'distinct name')}",
            evidence=str(names),
        )
    return names


def _differs_in_training(part: Any) -> bool:
    return bool(
        getattr(part, "track_running_stats", False) or "Dropout" in type(part).__name__ or getattr(part, "dropout", 0)
    )


@contextlib.contextmanager
def _quiet() -> Iterator[list[warnings.WarningMessage]]:
    """The exporters print and log pages of progress; what matters comes back as warnings and exceptions."""
    previous = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with (
            warnings.catch_warnings(record=True) as caught,
            contextlib.redirect_stdout(io.StringIO()),
            contextlib.redirect_stderr(io.StringIO()),
        ):
            warnings.simplefilter("always")
            yield caught
    finally:
        logging.disable(previous)
