"""One walk through a model in running order, which works out each tensor and checks each node on the way."""

from __future__ import annotations

import collections
from collections.abc import Mapping, Sequence
from dataclasses import replace

import onnx

from trtkit.findings import Finding, error, warning
from trtkit.graph import initializers, locations, topology, traversal
from trtkit.linter import constants as folding
from trtkit.linter import rules, schemas, shapes, support
from trtkit.linter.facts import Fact, Origin, Step
from trtkit.releases.targets import Target

Scope = collections.ChainMap[str, Fact]
Arguments = Mapping[str, onnx.AttributeProto]

_ARITHMETIC = support.MOVERS | {"Add", "Ceil", "Div", "Floor", "Max", "Min", "Mul", "Neg", "Relu", "Sub"}


class Trace:
    """With `as_read`, nodes mean what the target's parser takes them to mean, and only what that breaks is reported.

    Without `infer`, no native code runs.
    """

    def __init__(self, model: onnx.ModelProto, target: Target, *, infer: bool, as_read: bool = False) -> None:
        self.findings: list[Finding] = []
        self.changes_shapes = False  # whether a walk with `as_read` could find more
        self._target, self._as_read = target, as_read
        self._inference = schemas.Inference() if infer else None
        self._opset = traversal.opset(model)
        self._functions = {locations.function_key(function): function for function in model.functions}
        self._outputs = frozenset(value.name for value in model.graph.output)
        self._hints = {value.name: value.type.tensor_type.elem_type for value in model.graph.value_info}
        self._users = locations.tensor_users(model)
        self._main(model.graph)

    def _report(self, findings: Sequence[Finding]) -> None:
        if not self._as_read:
            self.findings += findings

    def _place(self, kind: str, name: str) -> str:
        verb = "made" if kind == "output" else "read"
        return f"{kind} `{name}`" + (f", {verb} by {self._users[name]}" if name in self._users else "")

    def _main(self, graph: onnx.GraphProto) -> None:
        constants = {tensor.name for tensor in graph.initializer}
        inputs = []
        for value in graph.input:
            fact = Fact.declared(value)
            if value.name not in constants:
                self._report(support.boundary(value, self._place("input", value.name), self._target))
            inputs.append(replace(fact, float_input=value.name if "FLOAT" in fact.type_name else ""))
        results = self._graph(graph, inputs, collections.ChainMap(), "", {})
        for value, result in zip(graph.output, results, strict=True):
            where, declared = self._place("output", value.name), Fact.declared(value)
            refused = support.boundary(value, where, self._target)
            reported = {finding.message for finding in self.findings} if refused else ()
            self._report([finding for finding in refused if finding.message not in reported])
            self._report(list(support.clamped(result, where, self._target)))
            if _contradicts(declared, result):
                message = "an output is not of the type or shape that the model declares"
                evidence = f"declared {declared}; the graph gives {result}"
                advice = "correct the declaration; TensorRT works shapes out for itself"
                self._report([warning("shape-mismatch", message, where=where, evidence=evidence, help=advice)])

    def _graph(
        self, graph: onnx.GraphProto, inputs: Sequence[Fact], outer: Scope, inside: str, arguments: Arguments
    ) -> list[Fact]:
        scope = outer.new_child({value.name: Fact.declared(value) for value in graph.input})
        scope.update({value.name: fact for value, fact in zip(graph.input, inputs, strict=False) if fact.dtype})
        for tensor in graph.initializer:
            scope[tensor.name] = fact = _stored(tensor.name, tensor)
            self._report(list(support.tensor(fact, self._place("initializer", tensor.name), self._target)))
        for sparse in graph.sparse_initializer:
            where = self._place("initializer", sparse.values.name)
            message = "TensorRT does not read sparse initializers"
            self._report([error("unsupported-dtype", message, where=where, help="store it as an ordinary tensor")])
        self._nodes(graph.node, scope, inside, arguments)
        return [scope.get(value.name, Fact()) for value in graph.output]

    def _nodes(self, nodes: Sequence[onnx.NodeProto], scope: Scope, inside: str, arguments: Arguments) -> None:
        order = topology.topological_order(topology.Topology(nodes).dependencies())[0]
        for index in [*order, *sorted(set(range(len(nodes))) - set(order))]:
            node = _bound(nodes[index], arguments)
            inputs = [scope.get(name, Fact()) if name else None for name in node.input]
            step = Step(node, traversal.label(node) + inside, self._opset, inputs)
            misread = next((fact.misread for fact in inputs if fact and fact.misread), "")
            if self._as_read and _well_formed(step, self._target) and (read := rules.as_read(step, self._target)):
                step, misread = read, misread or step.where
            results, findings = self._node(step, scope, inside, arguments)
            self._report(findings)
            if misread and (errors := [finding for finding in findings if finding.severity == "error"]):
                self.findings.append(self._consequence(errors[0], misread))
                results = []
            for position, name in enumerate(node.output):
                fact = results[position] if position < len(results) else Fact()
                if misread or not fact.dtype:
                    fact = replace(fact, dtype=fact.dtype or self._hints.get(name, 0), misread=misread)
                scope[name] = fact

    def _consequence(self, finding: Finding, misread: str) -> Finding:
        return error(
            "shape-mismatch",
            f"{self._target.title} misreads part of the model, and the shapes that it gets do not fit",
            where=finding.where,
            evidence=f"it misreads {misread}; then {finding.message}: {finding.evidence}",
            help="mend what the `attribute-ignored` findings name",
        )

    def _node(self, step: Step, scope: Scope, inside: str, arguments: Arguments) -> tuple[list[Fact], list[Finding]]:
        target, findings = self._target, []
        function = self._functions.get(locations.function_key(step.node))
        imported = target.has_operator(step.op)
        if not imported and not (function and target.has_feature("functions")):
            findings.append(support.missing_operator(step, target, is_function=function is not None))
        if function:
            return self._call(step, function), findings
        known = schemas.definition(step.op, step.opset) if traversal.is_standard(step.node) else None
        sound = False
        if known:
            findings += (faults := list(schemas.check_form(step, known, target)))
            if _no_error(faults):
                findings += (faults := rules.findings("impossible", step, target))
            sound = _no_error(faults)
        results = self._bodies(step, scope, inside, arguments, findings, sound)
        if known and sound:
            findings += (mistyped := list(schemas.check_types(step, known, target)))
            findings += rules.findings("refused", step, target) + (ignored := rules.findings("ignored", step, target))
            self.changes_shapes |= bool(ignored)
            results = results or self._results(step, known, findings, typed=not mistyped)
        results = results or [_follows(step, Fact()) for _ in step.node.output]
        if imported and sound:
            findings += support.node(step, results, target, self._outputs)
        return results, findings

    def _results(self, step: Step, known: schemas.Definition, findings: list[Finding], *, typed: bool) -> list[Fact]:
        if step.op == "Constant":
            tensor = initializers.of_constant(step.node)
            return [Fact(origin=Origin.STORED) if tensor is None else _stored(step.node.output[0], tensor)]
        if not typed or not self._inference:
            return []
        answer = shapes.conflict(step) or self._inference.outputs(step, known)
        if isinstance(answer, str):
            # The installed onnx cannot be sure about an opset that is newer than itself.
            finding = (error if step.opset <= onnx.defs.onnx_opset_version() or shapes.conflict(step) else warning)(
                "shape-mismatch",
                f"the inputs of {step.op} do not fit",
                where=step.where,
                evidence=f"{answer}\n{step.describe_inputs()}",
                help="if you changed the model's input size or batch, export it again at that size",
            )
            findings.append(finding)
            return []
        return [_follows(step, fact, folds=not index) for index, fact in enumerate(answer)]

    def _call(self, step: Step, function: onnx.FunctionProto) -> list[Fact]:
        given = {name: fact for name, fact in zip(function.input, step.inputs, strict=False) if fact}
        scope: Scope = collections.ChainMap(given)
        arguments = {attribute.name: attribute for attribute in (*function.attribute_proto, *step.node.attribute)}
        nodes = [_without(node, set(function.input) - set(given)) for node in function.node]
        self._nodes(nodes, scope, locations.in_function(function), arguments)
        return [scope.get(name, Fact()) for name in function.output]

    def _bodies(
        self, step: Step, scope: Scope, inside: str, arguments: Arguments, findings: list[Finding], sound: bool
    ) -> list[Fact]:
        """Walk a node's bodies. Gives its outputs if it has any body."""
        inputs: list[Fact] = []
        if step.op == "Loop":
            inputs = [Fact(onnx.TensorProto.INT64, (), Origin.COUNTER), Fact(onnx.TensorProto.BOOL, ())]
            inputs += [Fact(step[index].dtype, step[index].shape) for index in range(2, len(step.inputs))]
        bodies = list(locations.bodies(step.node, inside))
        settled = sound and step.op == "If" and step[0].value is not None
        taken = step.attributes["then_branch" if any(step[0].items) else "else_branch"] if settled else None
        outputs, chosen = [], []
        for body, deeper in bodies:
            before = len(self.findings)
            outputs.append(self._graph(body, inputs, scope, deeper, arguments))
            if settled and body == taken:
                chosen = [replace(fact, origin=max(fact.origin, step[0].origin)) for fact in outputs[-1]]
            elif settled:  # the other branch may well not fit these shapes: that is why the exporter wrote an If
                self.findings[before:] = [item for item in self.findings[before:] if item.code != "shape-mismatch"]
        if not outputs:
            return []
        if sound and step.op == "If" and len(outputs) == 2:
            findings += _branches(step, outputs, self._target)
            return chosen or [_either(*pair) for pair in zip(*outputs, strict=False)] or [Fact()]
        return [Fact(fact.dtype) for fact in outputs[0][step.op == "Loop" :]] or [Fact()]


def _no_error(findings: Sequence[Finding]) -> bool:
    return all(finding.severity != "error" for finding in findings)


def _well_formed(step: Step, target: Target) -> bool:
    known = schemas.definition(step.op, step.opset) if traversal.is_standard(step.node) else None
    return known is not None and _no_error(list(schemas.check_form(step, known, target)))


def _stored(name: str, tensor: onnx.TensorProto) -> Fact:
    shape = tuple(tensor.dims) if min(tensor.dims, default=0) >= 0 else None
    value = None if shape is None else initializers.values(tensor)
    return Fact(tensor.data_type, shape, Origin.STORED, value, tensor, support.beyond_int32(name, tensor))


def _follows(step: Step, result: Fact, *, folds: bool = False) -> Fact:
    """A result's type and shape, with all that it takes over from the node's inputs."""
    given = [fact for fact in step.inputs[: 1 if step.op == "CastLike" else None] if fact]
    value = folding.fold(step, result) if folds else None
    origin = max([Origin.CONSTANTS, *(fact.origin for fact in given)])
    if step.op in ("Shape", "Size"):
        origin = Origin.SHAPES
    beyond = ""
    if step.op in support.MOVERS and result.type_name == "INT64":
        beyond = next((fact.beyond_int32 for fact in given if fact.beyond_int32), "")
    elif not any(fact.beyond_int32 for fact in given):
        beyond = support.beyond_int32(step.node.output[0], value)
    floating = next((fact.float_input for fact in given if fact.float_input), "") if step.op in _ARITHMETIC else ""
    return Fact(result.dtype, result.shape, origin, value, None, beyond, floating)


def _contradicts(first: Fact, second: Fact) -> bool:
    if first.dtype and second.dtype and first.dtype != second.dtype:
        return True
    if first.shape is None or second.shape is None:
        return False
    pairs = zip(first.shape, second.shape, strict=False)
    return first.rank != second.rank or any(None not in pair and pair[0] != pair[1] for pair in pairs)


def _either(first: Fact, second: Fact) -> Fact:
    if first.shape is None or second.shape is None or first.rank != second.rank:
        return Fact(first.dtype)
    return Fact(first.dtype, tuple(a if a == b else None for a, b in zip(first.shape, second.shape, strict=True)))


def _branches(step: Step, outputs: list[list[Fact]], target: Target) -> list[Finding]:
    if any(len(results) != len(step.node.output) for results in outputs):
        return [error("onnx-invalid", "an If and its branches differ in their number of outputs", where=step.where)]
    exact = target.within("8.5-8.6")
    for first, second in zip(*outputs, strict=True):
        ranks_differ = None not in (first.rank, second.rank) and first.rank != second.rank
        # Later versions settle a condition that depends only on shapes before they compare the branches.
        if _contradicts(first, second) if exact else ranks_differ and step[0].origin > Origin.SHAPES:
            message = f"{target.title} needs both branches of an If to give the same {'shape' if exact else 'rank'}"
            advice = "in torch, `squeeze(dim)` on a dynamic axis makes such an If: index or reshape instead"
            return [error("shape-mismatch", message, where=step.where, evidence=f"{first} and {second}", help=advice)]
    return []


def _bound(node: onnx.NodeProto, arguments: Arguments) -> onnx.NodeProto:
    """A node of a function, with the caller's attributes filled in."""
    if not any(attribute.ref_attr_name for attribute in node.attribute):
        return node
    bound = onnx.NodeProto()
    bound.CopyFrom(node)
    del bound.attribute[:]
    for attribute in node.attribute:
        actual = arguments.get(attribute.ref_attr_name) if attribute.ref_attr_name else attribute
        if actual is not None:
            bound.attribute.append(actual)
            bound.attribute[-1].name = attribute.name
    return bound


def _without(node: onnx.NodeProto, omitted: set[str]) -> onnx.NodeProto:
    """A node of a function, less the inputs that the caller left out."""
    if omitted.isdisjoint(node.input):
        return node
    copy = onnx.NodeProto()
    copy.CopyFrom(node)
    copy.input[:] = ["" if name in omitted else name for name in node.input]
    return copy
