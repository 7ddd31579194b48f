"""Finding a smallest set of nodes that still fails. It knows nothing of ONNX or TensorRT."""

from __future__ import annotations

import collections
from collections.abc import Callable, Collection, Iterable, Sequence

Nodes = frozenset[int]


class Reducer:
    """`best` is always a set that was seen to fail, so the search can be stopped at any time.

    Args:
        everything: the nodes, which together fail, with those that come first in the graph first.
        fails: the test.
        neighbours: the nodes that are wired to a node.
        closure: adds to a set what it cannot be tested without.
    """

    def __init__(
        self,
        everything: Sequence[int],
        fails: Callable[[Nodes], bool],
        neighbours: Callable[[int], Iterable[int]],
        closure: Callable[[Collection[int]], Nodes] = frozenset,
    ) -> None:
        self.best: Nodes = frozenset(everything)
        self._test, self._neighbours, self._closure = fails, neighbours, closure
        self._known: dict[Nodes, bool] = {self.best: True}

    def run(self, suspects: Sequence[int] = ()) -> Nodes:
        """The result loses its failure if any one node is taken out. `suspects` only make the search quicker."""
        for suspect in suspects:
            if self._fails({suspect}) or self._fails({suspect, *self._neighbours(suspect)} & self.best):
                break
        self._halve()
        self._gather()
        while any(self._shrinks(self.best - {node}) for node in sorted(self.best, reverse=True)):
            pass
        return self.best

    def _fails(self, chosen: Collection[int]) -> bool:
        nodes = self._closure(chosen)
        if nodes not in self._known:
            self._known[nodes] = bool(nodes) and self._test(nodes)
        if self._known[nodes] and len(nodes) < len(self.best):
            self.best = nodes
        return self._known[nodes]

    def _shrinks(self, chosen: Collection[int]) -> bool:
        size = len(self.best)
        return len(self._closure(chosen)) < size and self._fails(chosen)

    def _halve(self) -> None:
        """Keep whichever half fails alone. For one guilty node, all these trials add up to about two whole models."""
        while len(order := sorted(self.best)) > 1:
            middle, quarter = len(order) // 2, len(order) // 4
            if not any(map(self._shrinks, (order[:middle], order[middle:], order[quarter : middle + quarter]))):
                return

    def _gather(self) -> None:
        """Find the needed nodes one by one: each is the last of the shortest run of the others that still fails."""
        needed: list[int] = []
        rest = sorted(self.best)
        while rest and len(self.best) > 2 and not self._fails(needed):
            low, high = 0, len(rest)  # with `low` of the rest it passes, and with `high` it fails
            step = 1 if needed else high  # a partner is most likely close by
            while high - low > 1:
                middle = min(low + step, (low + high) // 2)
                low, high = (low, middle) if self._fails(needed + rest[:middle]) else (middle, high)
                step *= 2
            needed.append(rest[high - 1])
            rest = self._nearest_first(needed, rest[: high - 1])

    def _nearest_first(self, seeds: Sequence[int], nodes: Sequence[int]) -> list[int]:
        found, queue = dict.fromkeys(seeds), collections.deque(seeds)
        while queue:
            for other in self._neighbours(queue.popleft()):
                if other not in found:
                    found[other] = None
                    queue.append(other)
        ranks = {node: rank for rank, node in enumerate(found)}
        return sorted(nodes, key=lambda node: ranks.get(node, len(ranks)))
