"""Delta debugging: finding a minimal set of nodes that still fails. Independent of ONNX and TensorRT."""

from __future__ import annotations

import collections
from collections.abc import Callable, Collection, Iterable, Sequence

Nodes = frozenset[int]


class Reducer:
    """`best` is always a set that was seen to fail, so the search can be stopped at any time.

    Args:
        everything: all nodes, in graph order. Together they fail.
        fails: tests whether a set of nodes fails.
        neighbours: the nodes that are connected to a node.
        closure: extends a set with the nodes that it cannot be tested without.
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
        """Removing any one node from the result makes it pass. `suspects` only speed up the search."""
        for suspect in suspects:
            if self._fails({suspect}) or self._fails({suspect, *self._neighbours(suspect)} & self.best):
                break
        self._bisect()
        self._find_needed()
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
        return len(self._closure(chosen)) < len(self.best) and self._fails(chosen)

    def _bisect(self) -> None:
        """Keep whichever half fails alone. For one failing node, all these trials add up to about two whole models."""
        while len(order := sorted(self.best)) > 1:
            middle, quarter = len(order) // 2, len(order) // 4
            if not any(map(self._shrinks, (order[:middle], order[middle:], order[quarter : middle + quarter]))):
                return

    def _find_needed(self) -> None:
        """Find the needed nodes one by one: each ends the shortest prefix of the rest that still fails."""
        needed: list[int] = []
        rest = sorted(self.best)
        while rest and len(self.best) > 2 and not self._fails(needed):
            low, high = 0, len(rest)  # with `low` of the rest it passes, and with `high` it fails
            step = 1 if needed else high  # the next needed node is most likely nearby
            while high - low > 1:
                middle = min(low + step, (low + high) // 2)
                if self._fails(needed + rest[:middle]):
                    high = middle
                else:
                    low = middle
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
