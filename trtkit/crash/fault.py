"""From a case that fails to the fewest nodes that fail in the same way."""

from __future__ import annotations

import onnx

from trtkit.crash.case import Case
from trtkit.crash.reducer import Nodes, Reducer
from trtkit.crash.subgraph import LOOSE_ENDS, Cutter
from trtkit.crash.testers import Tester
from trtkit.crash.trial import Trial
from trtkit.engine.errors import parser_name
from trtkit.graph import locations
from trtkit.graph.traversal import label

_MOST_SUSPECTS = 3


class Fault:
    """`minimal` is the smallest case seen to fail so far, `trial` its failure, and `kept` its nodes' places in `case`.

    `tries` is how often a part has to pass before it counts as sound.
    """

    def __init__(self, tester: Tester, case: Case, first: Trial, tries: int = 1) -> None:
        self._tester, self._tries = tester, tries
        self.case, self.first = case, first
        self.minimal, self.trial = case, first
        self.kept = list(range(len(case.model.graph.node)))

    @property
    def nodes(self) -> list[onnx.NodeProto]:
        return [self.case.model.graph.node[index] for index in self.kept]

    def shows_in(self, case: Case) -> Trial | None:
        trials = (self._tester(case, self.first) for _ in range(self._tries))
        return next((trial for trial in trials if trial.repeats(self.first)), None)

    def reduce(self) -> None:
        session = self._tester.session
        session.announce("reduce", f"{len(self.kept)} nodes")
        cutter = Cutter(session, self.case, real_values=self.first.stage == "run")
        topology, size = cutter.topology, len(cutter.everything) + 1

        def fails(nodes: Nodes) -> bool:
            nonlocal size
            session.announce("reduce", f"{len(self.kept)} nodes left, trying {len(nodes)}")
            trial = self.shows_in(part := cutter.cut(nodes))
            if trial and len(nodes) < size:
                self.minimal, self.trial, self.kept, size = part, trial, sorted(nodes - {LOOSE_ENDS}), len(nodes)
            return trial is not None

        def neighbours(index: int) -> list[int]:
            return [] if index == LOOSE_ENDS else topology.parents(index) + topology.children(index)

        best = Reducer(cutter.everything, fails, neighbours, cutter.closure).run(self._suspects())
        if self.minimal is self.case:  # every node is needed, but the metadata and the documentation may not be
            fails(best)

    def _suspects(self) -> list[int]:
        """The nodes that the failure's own words name."""
        named, model = [finding.where for finding in self.first.findings if finding.where], self.case.model
        found = []
        for index, outer in enumerate(model.graph.node if named else ()):
            for node, _ in locations.within(outer, model):
                if any(label(node) in where or f"`{parser_name(node)}`" in where for where in named):
                    found.append(index)
        return list(dict.fromkeys(found))[:_MOST_SUSPECTS]
