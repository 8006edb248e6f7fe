"""Every key and command, made from the bindings, and the check of the user's `[keys]`."""

import difflib
import re
from collections.abc import Iterable, Mapping, Sequence

from textual.binding import Binding
from textual.keys import Keys, key_to_character
from textual.widget import Widget

from tui_agent.ui.canvas.key_hints import key_label
from tui_agent.ui.canvas.line_view import LineView
from tui_agent.ui.canvas.rows import GAP, PLAIN, Row, wrapped_rows
from tui_agent.ui.dialogs.conflict import CLASH_KEYS, CONFLICT_KEYS
from tui_agent.ui.dialogs.picker import Popup
from tui_agent.ui.dialogs.preview import OBSTACLE_KEYS, PREVIEW_KEYS
from tui_agent.ui.keys import (
    ACCEPT_LINE,
    APP_KEYS,
    BACK_TO_QUESTION,
    BACK_TO_TIMELINE,
    CLOSE,
    DIFF_KEYS,
    FINDING_KEYS,
    INPUT_KEYS,
    MAIN_KEYS,
    PANE_KEYS,
    PICKER_KEYS,
    QUESTION_KEYS,
    QUEUE_KEYS,
    TIMELINE_KEYS,
    TRANSCRIPT_KEYS,
    VIEW_KEYS,
)
from tui_agent.ui.review.commit import COMMIT_KEYS
from tui_agent.ui.review.pane import FILE_LIST_KEYS
from tui_agent.ui.review.view import REVIEW_KEYS
from tui_agent.ui.timeline.rewind import REWIND_KEYS

KEY_GROUPS: Mapping[str, Sequence[Binding]] = {
    "Anywhere": (*MAIN_KEYS, *APP_KEYS),
    "Input": INPUT_KEYS,
    "Approval question": (*QUESTION_KEYS, BACK_TO_QUESTION),
    "Queue": QUEUE_KEYS,
    "Any pane": (*VIEW_KEYS, *PANE_KEYS),
    "Transcript": TRANSCRIPT_KEYS,
    "Timeline": TIMELINE_KEYS,
    "Diff": [*(each for each in DIFF_KEYS if each not in VIEW_KEYS), BACK_TO_TIMELINE],
    "Review": REVIEW_KEYS,
    "Review, file list": FILE_LIST_KEYS,
    "Commit": COMMIT_KEYS,
    "Bisect": FINDING_KEYS,
    "Plan preview": PREVIEW_KEYS,
    "Conflict": CONFLICT_KEYS,
    "Conflict, hunk by hunk": CLASH_KEYS,
    "Stopped take-back": OBSTACLE_KEYS,
    "Rewind": REWIND_KEYS,
    "Lists": (*PICKER_KEYS, CLOSE),
    "A line to fill in": (ACCEPT_LINE,),
}
_IDS = [str(binding.id) for group in KEY_GROUPS.values() for binding in group]
_BEFORE_THE_INPUT = {each.id for each in (*APP_KEYS, *MAIN_KEYS, *QUESTION_KEYS) if each.priority}
_NAMED = {each.value for each in Keys}
_KEY = re.compile(r"(?P<modifiers>((ctrl|alt|shift|super|meta)\+)*)(?P<name>.+)")
_FUNCTION_KEY = re.compile(r"f\d+")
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


def checked_keys(wanted: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
    """The entries that can be used, and what is wrong with each of the others."""
    usable, problems = {}, []
    for name, value in wanted.items():
        keys = [each.strip() for each in value.split(",")]
        faults = (_fault(name, each) for each in keys)
        if fault := next(filter(None, faults), None):
            problems.append(f'[keys] "{name}" is ignored: {fault}')
        else:
            usable[name] = ",".join(keys)
    return usable, problems


def _fault(name: str, key: str) -> str | None:
    if name not in _IDS:
        nearest = difflib.get_close_matches(name, _IDS, 1, 0)[0]
        return f'there is no such id. Did you mean "{nearest}"?'
    match = _KEY.fullmatch(key)
    if not match or not (match["name"] in _NAMED or key_to_character(match["name"])):
        return f'"{key}" is not a key. Write it like "ctrl+k", "f2" or "enter".'
    if match["modifiers"] not in ("", "shift+") or _FUNCTION_KEY.fullmatch(match["name"]):
        return None
    if name in _BEFORE_THE_INPUT:
        return f'typing could press "{key}". Use Ctrl, Alt or a function key.'
    character = key_to_character(key)
    if name.startswith("input.") and character and character.isprintable():
        return f'"{key}" types a character in the input.'
    return None
