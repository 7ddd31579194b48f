"""The verdict that opens `doctor`'s result, and how it is shown."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any, Literal

from trtkit.findings import markup, terminal
from trtkit.findings.markup import Tone

State = Literal["yes", "likely", "partly", "no", "unknown"]

TASKS = {
    "build": "build engines",
    "run": "run engines",
    "check": "check models on the CPU",
    "export": "export from PyTorch",
    "course": "the course's GPU cells",
}
_TONES: dict[State, Tone] = {"yes": "good", "likely": "info", "partly": "warn", "no": "bad", "unknown": "none"}


@dataclass(frozen=True)
class Ability:
    """The `state` "yes" was seen. "likely" means that nothing speaks against it, but it was not tried."""

    state: State
    reason: str

    @property
    def works(self) -> bool:
        return self.state in ("yes", "likely")


@dataclass(frozen=True)
class Step:
    """What to do next, and the lines to paste into a shell for it; none if it cannot be done from one."""

    text: str
    command: str = ""


@dataclass(frozen=True)
class Verdict:
    """`subject` says what was judged, and `ready` has an entry for each of `TASKS` that was."""

    tone: Tone
    title: str
    subject: tuple[str, ...]
    ready: dict[str, Ability]
    next: Step

    def to_dict(self) -> dict[str, Any]:
        ready = {task: asdict(ability) for task, ability in self.ready.items()}
        return {"verdict": self.title, "ready": ready, "next": asdict(self.next)}

    def to_text(self) -> str:
        rows = terminal.table((), [(f"  [{state}]", task, reason) for state, task, reason in self._rows()])
        step = [f"Next: {self._lead()}", *(f"  {line}" for line in self.next.command.splitlines())]
        parts = ["\n".join([f"{self.title}.", *self.subject]), rows, "\n".join(step)]
        return terminal.printable("\n\n".join(filter(None, parts)))

    def to_html(self) -> str:
        rows = markup.checklist((_TONES[state], state, task, reason) for state, task, reason in self._rows())
        step = markup.paragraph(markup.Html(f"<b>Next:</b> {markup.prose(self._lead())}"))
        command = markup.command(self.next.command) if self.next.command else ""
        return markup.verdict(self.tone, self.title, *self.subject) + rows + step + command

    def _lead(self) -> str:
        return self.next.text + (":" if self.next.command else "")

    def _rows(self) -> list[tuple[State, str, str]]:
        rows, previous = [], ""
        for task, ability in self.ready.items():
            reason = "likewise" if ability.reason == previous else ability.reason
            rows.append((ability.state, TASKS[task], reason))
            previous = ability.reason
        return rows
