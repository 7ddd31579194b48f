"""One execution context with a stream of its own. Use it from one thread at a time, with its CUDA context current."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from trtkit.cuda import driver
from trtkit.cuda.memory import Loan, Pool
from trtkit.cuda.streams import Stream
from trtkit.engine.runtime import Engine, owned
from trtkit.findings import TrtkitError, failure
from trtkit.graph.tensors import Shape


class Execution:
    def __init__(self, engine: Engine, profile: int) -> None:
        self.engine = engine
        self.stream = Stream(engine.cuda)
        self._objects = owned(self, engine.cuda)
        self._objects.append(engine)
        with driver.setup_lock:
            engine.trt.take_messages()
            context = engine.native.create_execution_context()
            if context is not None and context.active_optimization_profile != profile:
                if not engine.trt.shares_profiles:
                    # Another context may hold this profile, and asking for one that is held crashes the bindings.
                    context = None
                    self._objects.append(engine.deserialize())
                    context = self._objects[-1].create_execution_context()
                if context is not None and context.active_optimization_profile != profile:
                    context.set_optimization_profile_async(profile, int(self.stream))
            if context is None:
                raise self._refusal("out-of-memory", "TensorRT could not create another execution context")
        self._objects.append(context)

    @property
    def native(self) -> Any:
        return self._objects[-1]

    def _refusal(self, code: str, message: str) -> TrtkitError:
        return failure(code, message, where=self.engine.name, evidence="\n".join(self.engine.trt.take_messages()))

    def bind(self, name: str, address: int) -> None:
        if not self.native.set_tensor_address(name, address):
            raise self._refusal("run-failed", f"TensorRT refused the address of `{name}`")

    def set_shapes(self, shapes: Mapping[str, Shape]) -> dict[str, Shape]:
        """Set the input shapes and return the outputs'. An axis whose size depends on the data is -1."""
        self.engine.trt.take_messages()
        message = "the model cannot work on " + ", ".join(f"`{name}` {shape}" for name, shape in shapes.items())
        for name, shape in shapes.items():
            if self.engine.inputs[name].dynamic and not self.native.set_input_shape(name, shape):
                raise self._refusal("shape-mismatch", message)
        try:
            outputs = {name: tuple(self.native.get_tensor_shape(name)) for name in self.engine.outputs}
        except ValueError:  # the length of an invalid Dims is negative
            raise self._refusal("shape-mismatch", message) from None
        if not all(self.engine.outputs[name].accepts(shape) for name, shape in outputs.items()):
            raise self._refusal("shape-mismatch", message)
        return outputs

    def allocate_on_demand(self, name: str, pool: Pool) -> LateOutput:
        late = LateOutput(pool)

        class Allocator(self.engine.trt.module.IOutputAllocator):  # type: ignore[name-defined]
            def reallocate_output(self, tensor: str, memory: int, size: int, alignment: int) -> int:
                return late.allocate(size)

            def notify_shape(self, tensor: str, shape: Any) -> None:
                late.shape = tuple(shape)

        allocator = Allocator()
        self._objects.insert(1, allocator)
        self.native.set_output_allocator(name, allocator)
        return late

    def capturable(self) -> bool:
        return self.engine.trt.can_capture(self.native, int(self.stream))

    def enqueue(self) -> None:
        if not self.native.execute_async_v3(int(self.stream)):
            raise self._refusal("run-failed", "TensorRT could not run the engine")


class LateOutput:
    """An output whose size TensorRT learns only while it runs."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._loan: Loan | None = None
        self.shape: Shape = ()

    def allocate(self, size: int) -> int:
        self._loan = self._pool.borrow(size)
        return self._loan.pointer

    def take(self) -> Loan:
        loan, self._loan = self._loan, None
        return loan or self._pool.borrow(0)
