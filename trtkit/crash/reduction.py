"""Reducing a failing case to the fewest nodes that fail in the same way."""

from __future__ import annotations

import onnx

from trtkit.crash.case import Case
from trtkit.crash.reducer import Nodes, Reducer
from trtkit.crash.subgraph import UNCONNECTED, SubgraphExtractor
from trtkit.crash.testers import Tester
from trtkit.crash.trial import Trial
from trtkit.engine.errors import parser_name
from trtkit.findings.terminal import plural
from trtkit.graph import locations
from trtkit.graph.traversal import label

_MAX_SUSPECTS = 3


class Reduction:
    """`minimal` is the smallest failing case so far, `trial` its failure, and `kept` its nodes' indices in `case`.

    `tries` is how often a subgraph has to pass before it counts as good.
    """

    def __init__(self, tester: Tester, case: Case, first: Trial, tries: int = 1) -> None:
        self._tester, self._tries = tester, tries
        self.case, self.first = case, first
        self.minimal, self.trial = case, first
        self.kept = list(range(len(case.model.graph.node)))

    @property
    def nodes(self) -> list[onnx.NodeProto]:
        return [self.case.model.graph.node[index] for index in self.kept]

    def reproduces_in(self, case: Case) -> Trial | None:
        """The trial in which `case` failed like the original, if it did."""
        for _ in range(self._tries):
            trial = self._tester(case, self.first)
            if trial.repeats(self.first):
                return trial
        return None

    def reduce(self) -> None:
        session = self._tester.session
        session.announce("reduce", plural(len(self.kept), "node"))
        extractor = SubgraphExtractor(session, self.case, real_values=self.first.stage == "run")
        topology, size = extractor.topology, len(extractor.everything) + 1

        def fails(nodes: Nodes) -> bool:
            nonlocal size
            session.announce("reduce", f"{plural(len(self.kept), 'node')} left, trying {len(nodes)}")
            part = extractor.extract(nodes)
            trial = self.reproduces_in(part)
            if trial and len(nodes) < size:
                self.minimal, self.trial = part, trial
                self.kept, size = sorted(nodes - {UNCONNECTED}), len(nodes)
            return trial is not None

        def neighbours(index: int) -> list[int]:
            return [] if index == UNCONNECTED else topology.parents(index) + topology.children(index)

        best = Reducer(extractor.everything, fails, neighbours, extractor.closure).run(self._suspects())
        if self.minimal is self.case:  # every node is needed, but the metadata and the doc strings may not be
            fails(best)

    def _suspects(self) -> list[int]:
        """The nodes that the error messages name."""
        named, model = [finding.where for finding in self.first.findings if finding.where], self.case.model
        found = []
        for index, outer in enumerate(model.graph.node if named else ()):
            for node, _ in locations.within(outer, model):
                if any(label(node) in where or f"`{parser_name(node)}`" in where for where in named):
                    found.append(index)
        return list(dict.fromkeys(found))[:_MAX_SUSPECTS]
