"""Finding the lines that a rule knows, in time and memory that a huge log cannot upset."""

from __future__ import annotations

import bisect
import collections
import functools
import itertools
import re
import string
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from trtkit.logs.lines import Line
from trtkit.logs.rule import Rule, Wording, wordings
from trtkit.logs.rules import RULES

_KEPT = 40  # of each rule's lines, this many from the start of the log and as many from its end
_LETTERS = bytes(byte if chr(byte) in string.ascii_lowercase else 32 for byte in range(256))
_CALM = re.compile(r"\[[WI]\]|\bWARN(?:ING)?\b|Warning\b|warning:|\bINFO\b|(?:^|: )[WI](?:\d{4})? |\[(?:W:|warn|info)")
_PASSED_ON = re.compile(r"\d +ERROR\] ")  # ONNX Runtime wraps TensorRT's errors in warnings of its own
_ALARMED = re.compile(r"\[[EF]\]|\bERROR\b|Error: |\[E:|\berror:")


@dataclass(frozen=True)
class Hit:
    order: int
    line: int
    text: str
    rule: Rule
    at: int

    @property
    def calm(self) -> bool:
        """Whether the line was logged as a warning or as information, whatever it goes on to say."""
        if _PASSED_ON.search(self.text, 0, self.at + 20):
            return False
        calm, alarmed = _CALM.search(self.text, 0, self.at + 1), _ALARMED.search(self.text)
        return calm is not None and (alarmed is None or calm.start() < alarmed.start())


@functools.cache
def all_wordings() -> list[Wording]:
    return [wording for rule in RULES for wording in wordings(rule)]


def hits(batches: Iterable[list[Line]]) -> list[Hit]:
    """In the log's order. A line belongs to the first rule that matches it."""
    early: dict[Rule, list[Hit]] = collections.defaultdict(list)
    late: dict[Rule, collections.deque[Hit]] = collections.defaultdict(lambda: collections.deque(maxlen=_KEPT))
    counted = 0
    for batch in batches:
        for index, (rule, at) in sorted(_claims([text for _, text in batch]).items()):
            hit = Hit(counted + index, *batch[index], rule, at)
            (early if len(early[rule]) < _KEPT else late)[rule].append(hit)
        counted += len(batch)
    return sorted(itertools.chain(*early.values(), *late.values()), key=lambda hit: hit.order)


def _claims(rows: list[str]) -> dict[int, tuple[Rule, int]]:
    text = "\n".join(rows).lower()
    starts = [0, *itertools.accumulate(len(row) + 1 for row in text.split("\n"))]
    claims: dict[int, tuple[Rule, int]] = {}
    for wording in _candidates(text):
        position = 0
        while position < len(text) and (match := wording.pattern.search(text, position)):
            index = bisect.bisect(starts, match.start()) - 1
            claims.setdefault(index, (wording.rule, match.start() - starts[index]))
            position = starts[index + 1]
    return claims


def _candidates(text: str) -> Iterator[Wording]:
    vocabulary = b" ".join(set(text.encode(errors="replace").translate(_LETTERS).split()))
    holds = functools.cache(vocabulary.__contains__)
    if text:
        yield from (wording for wording in all_wordings() if all(map(holds, wording.words)))
