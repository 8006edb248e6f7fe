"""Telling a slash command from a message that merely starts with a path."""

import os
import re

_COMMAND = re.compile(r"/([A-Za-z][\w-]*)(?:\s|\Z)")
# Commands whose names are also folders on some systems.
_NEVER_PATHS = {"export", "model", "setup", "demo", "new", "jobs", "help"}


def command_name(text: str) -> str | None:
    match = _COMMAND.match(text)
    if match is None or (match[1] not in _NEVER_PATHS and os.path.lexists(f"/{match[1]}")):
        return None
    return match[1].lower()
