"""Large pastes, shown as one short label and sent whole."""

import re

from tui_agent.agent.queue import as_text
from tui_agent.printable import counted, printable

_MOST_LINES = 12
_MOST_CHARS = 1500
_LABEL = re.compile(r"\[paste \d+: [\d,]+ lines?\]")


class Pastes:
    def __init__(self) -> None:
        self._by_label: dict[str, str] = {}

    def fold(self, text: str) -> str:
        """What the input shows for `text`. Escape sequences are folded too: it cannot draw them."""
        text = text.replace("\r\n", "\n").replace("\r", "\n")
        lines = text.count("\n") + (not text.endswith("\n"))
        if lines <= _MOST_LINES and len(text) <= _MOST_CHARS and printable(text) == text:
            return text
        label = f"[paste {len(self._by_label) + 1}: {counted(lines, 'line')}]"
        self._by_label[label] = text
        return label

    def fold_typed(self, message: str) -> str:
        """The same for a message that comes back, which stays a command if it was one."""
        sign = message[:1] if message.startswith(("!", "/")) else ""
        return sign + self.fold(message[len(sign) :])

    def unfold(self, shown: str) -> str:
        """What a label hides was not typed, and so never makes a command."""
        whole = _LABEL.sub(lambda label: self._by_label.get(label[0], label[0]), shown)
        return as_text(whole) if _LABEL.match(shown) else whole
