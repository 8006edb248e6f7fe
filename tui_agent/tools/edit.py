"""The `edit` tool. It finds exactly the text to replace, or says why not."""

from itertools import islice

from tui_agent.text.decoding import TextFile
from tui_agent.tools.base import Arguments
from tui_agent.tools.call import ErrorCode, ToolError, ToolResponse
from tui_agent.tools.files import ChangingTool, Target
from tui_agent.workspace.disk import MAX_FILE_BYTES, MEGABYTE, Reading


class EditArguments(Arguments):
    path: str
    old_string: str
    new_string: str
    replace_all: bool = False
    file_mtime_ms: int | None = None


class EditTool(ChangingTool):
    name = "edit"
    description = (
        "Replace text in a file. old_string must match exactly, and once unless replace_all."
    )
    arguments_type = EditArguments

    def new_content(self, arguments: EditArguments, target: Target, found: Reading) -> bytes:
        self.require_regular(target, found)
        document = TextFile(found.data)
        old, new = arguments.old_string, arguments.new_string
        return document.splice(
            spans_for(document.text, old, new, replace_all=arguments.replace_all)
        )

    def respond(self, arguments: EditArguments, found: Reading, content: bytes) -> ToolResponse:
        return edited(arguments.path, found, content)


def edited(path: str, found: Reading, content: bytes, **more: int) -> ToolResponse:
    return ToolResponse.success(
        f"Edited {path}",
        modified=content != found.data,
        changed_bytes=len(content) - len(found.data),
        backup=found.state.hash,
        **more,
    )


Span = tuple[int, int, str]
MAX_REPLACEMENTS = 100_000
_MOST_LINES_SHOWN = 8


def spans_for(text: str, old: str, new: str, *, replace_all: bool = False) -> list[Span]:
    old = old.replace("\r\n", "\n")
    if not old:
        raise _invalid("old_string is empty. To create or fill a file, use write.")
    if old == new:
        raise _invalid("old_string and new_string are the same.")
    start = text.find(old)
    if start < 0:
        raise _invalid(f"old_string was not found.{_nearest(text, old)}")
    if replace_all:
        _check_size(text, old, new)
    starts: list[int] = []
    # Without replace_all, matches that overlap each other are ambiguous too.
    while start >= 0 and (replace_all or len(starts) <= _MOST_LINES_SHOWN):
        starts.append(start)
        start = text.find(old, start + (len(old) if replace_all else 1))
    if len(starts) > 1 and not replace_all:
        places = "\n".join(_line_at(text, at) for at in starts[:_MOST_LINES_SHOWN])
        raise _invalid(
            f"old_string matches more than once:\n{places}\n"
            "Add nearby lines to make it unique, or use edit with replace_all."
        )
    return [(at, at + len(old), new) for at in starts]


def _check_size(text: str, old: str, new: str) -> None:
    """Before anything is built, as a short call can ask for more than memory holds."""
    count = text.count(old)
    if count > MAX_REPLACEMENTS:
        raise _invalid(f"{count:,} matches are over the limit of {MAX_REPLACEMENTS:,}. Use shell.")
    if len(text) + count * (len(new) - len(old)) > MAX_FILE_BYTES:
        raise _invalid(f"The result would be over the limit of {MAX_FILE_BYTES // MEGABYTE} MB.")


def _invalid(message: str) -> ToolError:
    return ToolError(ErrorCode.INVALID_PARAM, message)


def _line_at(text: str, offset: int) -> str:
    number = text.count("\n", 0, offset) + 1
    start = max(text.rfind("\n", 0, offset) + 1, offset - 100)
    return f"{number}\t" + text[start : start + 200].partition("\n")[0]


def _nearest(text: str, old: str) -> str:
    from rapidfuzz import fuzz, process

    wanted = old.split("\n")
    above, probe = max(enumerate(wanted), key=lambda pair: len(pair[1].strip()))
    lines = text.split("\n")
    stripped = (line.strip()[:200] for line in lines)
    best = process.extractOne(probe.strip()[:200], stripped, scorer=fuzz.ratio, score_cutoff=50)
    if best is None:
        return " Read the file again."
    first = max(0, best[2] - above)
    nearby = islice(enumerate(lines, 1), first, first + min(len(wanted), 4 * _MOST_LINES_SHOWN))
    shown = "\n".join(f"{number}\t{line[:200]}" for number, line in nearby)
    return f" Tabs and spaces must match exactly. The nearest text is:\n{shown}"
