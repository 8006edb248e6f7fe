"""Every key and command, made from the bindings themselves."""

from collections.abc import Iterable, Mapping, Sequence

from textual.binding import Binding
from textual.widget import Widget

from tui_agent.ui.dialogs.picker import PICKER_KEYS
from tui_agent.ui.dialogs.popup import CLOSE, Popup
from tui_agent.ui.input.keys import INPUT_KEYS, QUESTION_KEYS, QUEUE_KEYS
from tui_agent.ui.keys import APP_KEYS, MAIN_KEYS
from tui_agent.ui.review import key_groups
from tui_agent.ui.views.key_hints import key_label
from tui_agent.ui.views.line_view import LineView
from tui_agent.ui.views.rows import GAP, PLAIN, Row, wrapped_rows

KEY_GROUPS: Mapping[str, Sequence[Binding]] = {
    "Anywhere": (*MAIN_KEYS, *APP_KEYS),
    "Input": INPUT_KEYS,
    "Approval question": QUESTION_KEYS,
    "Queue": QUEUE_KEYS,
    **key_groups.KEY_GROUPS,
    "Lists": (*PICKER_KEYS, CLOSE),
}
Section = tuple[str, Sequence[tuple[str, str]]]


def keys_label(binding: Binding, remapped: Mapping[str, str]) -> str:
    return " ".join(map(key_label, remapped.get(binding.id or "", binding.key).split(",")))


def key_sections(remapped: Mapping[str, str]) -> list[Section]:
    return [
        (title, [(keys_label(each, remapped), each.tooltip) for each in bindings])
        for title, bindings in KEY_GROUPS.items()
    ]


class _Sections(LineView):
    def __init__(self, sections: Sequence[Section]) -> None:
        super().__init__()
        self._lines: list[str | tuple[str, str]] = []
        for title, entries in sections:
            self._lines += [title, *entries]

    def item_count(self) -> int:
        return len(self._lines)

    def lay_out(self, item: int, part: int, width: int) -> list[Row]:
        line = self._lines[item]
        if isinstance(line, str):
            return [GAP, Row([(line, self.palette.strong)])]
        name = (f"  {line[0]:<15} ", self.palette.accent)
        return wrapped_rows([name, (line[1], PLAIN)], width, hanging=[(" " * 18, PLAIN)])


class Help(Popup[None]):
    DEFAULT_CSS = "Help > Vertical { height: 92%; }"

    def __init__(self, sections: Sequence[Section]) -> None:
        super().__init__("Keys and commands")
        self._sections = sections

    def body(self) -> Iterable[Widget]:
        yield _Sections(self._sections)
