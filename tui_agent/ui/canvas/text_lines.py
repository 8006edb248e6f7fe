"""Lines of a text that may still be growing, with long ones cut so each is cheap to lay out."""

from collections.abc import Iterator

LONGEST_LINE = 1600


def settled_lines(text: str, start: int) -> Iterator[tuple[int, int]]:
    """The start and end, newline included, of each line that no more text could change."""
    while True:
        limit = start + LONGEST_LINE
        end = text.find("\n", start, limit + 1) + 1
        if not end:
            if len(text) <= limit:
                return
            end = text.rfind(" ", limit - 100, limit) + 1 or limit
        yield start, end
        start = end


def is_continuation(text: str, start: int) -> bool:
    """Whether the line at `start` is the rest of one that was cut."""
    return start > 0 and text[start - 1] != "\n"


def line_at(text: str, start: int, end: int) -> str:
    return text[start:end].removesuffix("\n").removesuffix("\r")
