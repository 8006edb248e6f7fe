"""One line that names the keys that work right now."""

from typing import NamedTuple

from textual import events
from textual.binding import ActiveBinding, Binding
from textual.keys import format_key

from tui_agent.ui.canvas.painter import EDGES, Look
from tui_agent.ui.canvas.row_canvas import RowCanvas
from tui_agent.ui.canvas.rows import PLAIN, Row, Span, cells

_SPACING = 2
_NEVER_DROPPED = ("escape", "f1")  # the way out, and the way to every other key

_NAMES = {"enter": "Enter", "escape": "Esc", "pageup": "PgUp", "pagedown": "PgDn"}


def key_label(key: str) -> str:
    """A Textual key name as it is printed: `ctrl+t` is `^T`, and `slash` is `/`."""
    *modifiers, name = key.split("+")
    name = _NAMES.get(name) or format_key(name)
    if modifiers or len(name) > 1:
        name = name[0].upper() + name[1:]
    return "".join("^" if each == "ctrl" else f"{each.title()}+" for each in modifiers) + name


class _Hint(NamedTuple):
    key: str
    label: str
    description: str
    enabled: bool

    @property
    def width(self) -> int:
        return cells(self.label) + 1 + cells(self.description) + _SPACING


class KeyHints(RowCanvas):
    """The shown bindings of the focused widget, then of those around it. A click presses one.

    The last ones are left out if they do not fit. `text-align: right` moves them to that edge.
    """

    DEFAULT_CSS = "KeyHints { height: 1; }"

    _hints: tuple[_Hint, ...] = ()
    _indent = 0

    def on_mount(self) -> None:
        self.screen.bindings_updated_signal.subscribe(self, lambda _: self.redraw())

    def screenful(self, width: int, height: int) -> list[tuple[Row, Look | None]]:
        room = width - EDGES + _SPACING
        self._hints = _fitted(self._active_hints(), room)
        spare = max(0, room - sum(hint.width for hint in self._hints))
        self._indent = spare if self.styles.text_align == "right" else 0
        palette = self.palette
        spans: list[Span] = [(" " * self._indent, PLAIN)]
        for hint in self._hints:
            spans.append((hint.label, palette.heading if hint.enabled else palette.muted))
            spans.append((f" {hint.description}{' ' * _SPACING}", palette.muted))
        return [(Row(spans), None)] * height

    def _active_hints(self) -> list[_Hint]:
        shown = [each for each in self.screen.active_bindings.values() if each.binding.show]
        nodes = list(dict.fromkeys(each.node for each in shown))
        shown.sort(key=lambda each: (nodes.index(each.node), _declared_at(each)))
        hints: dict[str, _Hint] = {}
        for _, binding, enabled, _ in shown:
            label = binding.key_display or key_label(binding.key)
            description = binding.description[:1].lower() + binding.description[1:]
            hint = _Hint(binding.key, label, description, enabled)
            hints.setdefault(binding.id or binding.action, hint)
        return list(hints.values())

    def on_click(self, event: events.Click) -> None:
        x = event.x - 1 - self._indent
        for hint in self._hints:
            if 0 <= x < hint.width - _SPACING:
                self.app.simulate_key(hint.key)
            x -= hint.width


def _declared_at(active: ActiveBinding) -> int:
    """A widget's own keys go in their order, before those it inherits, remapped or not."""
    declared = (vars(base).get("BINDINGS", ()) for base in type(active.node).__mro__)
    ids = [each.id for bindings in declared for each in bindings if isinstance(each, Binding)]
    return ids.index(active.binding.id) if active.binding.id in ids else len(ids)


def _fitted(hints: list[_Hint], room: int) -> tuple[_Hint, ...]:
    for hint in hints[::-1]:
        if sum(each.width for each in hints) > room and hint.key not in _NEVER_DROPPED:
            hints.remove(hint)
    return tuple(hints)
