"""Finding exactly the text to replace, or saying why not. Nothing is guessed."""

from itertools import islice

from tui_agent.tools.response import ErrorCode, ToolError

Span = tuple[int, int, str]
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
