"""ONNX Runtime on the CPU: the reference that engines are compared with."""

from __future__ import annotations

from collections.abc import Generator, Mapping
from typing import Any

import numpy as np

from trtkit.cuda.arrays import to_host
from trtkit.engine.runner import Runner, check_target, closed_error, feed_arrays, host_milliseconds
from trtkit.findings import Report, failure
from trtkit.graph.reference import open_session, run_session
from trtkit.graph.source import Source


class OnnxRunner(Runner):
    def __init__(self, source: Source) -> None:
        self.name, self.inputs, self.outputs = source.name, source.inputs, source.outputs
        self.metadata, self.profiles, self.report = source.metadata, [], Report()
        self.precision, self.source, self.path = source.precision, source, source.path
        self._session, self.backend = open_session(source)

    def run(self, feeds: Any, *, device: bool = False, out: Mapping[str, Any] | None = None) -> dict[str, Any]:
        session, targets = self._session, self._targets(out)
        if session is None:
            raise closed_error(self.name)
        if device or not all(isinstance(target, np.ndarray) for target in targets.values()):
            message = f"{self.name} runs on the CPU, so it cannot leave outputs on the GPU"
            raise failure("invalid-argument", message, help="build an engine from it, and load that")
        arrays = {name: np.asarray(to_host(array), order="C") for name, array in feed_arrays(self, feeds).items()}
        results = run_session(session, arrays, self.name, shape_code="shape-mismatch")
        for name, result in results.items():
            if isinstance(target := targets.get(name), np.ndarray):
                check_target(name, target, result.shape)
                target[...] = result
                results[name] = target
            elif any(np.may_share_memory(result, array) for array in arrays.values()):
                results[name] = result.copy()
        return results

    def timings(self, feeds: Any, *, transfers: bool) -> Generator[float, None, None]:
        while True:
            yield host_milliseconds(lambda: self.run(feeds))

    def close(self) -> None:
        self._session = None
