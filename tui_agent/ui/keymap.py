"""Checking the user's `[keys]`. Imported after the first paint, and only if there are any."""

import difflib
import re
from collections.abc import Mapping

from textual.keys import Keys, key_to_character

from tui_agent.ui.dialogs.help import KEY_GROUPS

_IDS = [str(binding.id) for group in KEY_GROUPS.values() for binding in group]
_NAMED = {each.value for each in Keys}
_KEY = re.compile(r"(?P<modifiers>((ctrl|alt|shift|super|meta)\+)*)(?P<name>.+)")
_FUNCTION_KEY = re.compile(r"f\d+")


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
    # These two groups get each key before the input does.
    if name.startswith(("question.", "app.")):
        return f'typing could press "{key}". Use Ctrl, Alt or a function key.'
    character = key_to_character(key)
    if name.startswith("input.") and character and character.isprintable():
        return f'"{key}" types a character in the input.'
    return None
