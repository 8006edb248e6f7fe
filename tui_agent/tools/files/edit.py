"""The `edit` and `multi_edit` tools. They find exactly the text to replace, or say why not."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from typing import Annotated

from msgspec import Meta

from tui_agent.printable import counted
from tui_agent.text.decoding import Edit, TextFile, applied, excerpt, narrowed
from tui_agent.text.notebook import Notebook
from tui_agent.text.syntax import new_syntax_error
from tui_agent.tools.base import Arguments
from tui_agent.tools.call import ErrorCode, ToolError, ToolResponse
from tui_agent.tools.files.file_tool import ChangingTool, Target
from tui_agent.workspace.disk import MAX_FILE_BYTES, MEGABYTE, Reading

MAX_REPLACEMENTS = 100_000
_MATCHES_SHOWN = 8
_MISSES_SHOWN = 4
_CHANGED_LINES_SHOWN = 16
_NEAREST_LINES_SHOWN = 32
_COLUMNS = 200


class Replacement(Arguments):
    old_string: str
    new_string: str
    replace_all: bool = False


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

    def draft(
        self, arguments: EditArguments, target: Target, found: Reading
    ) -> tuple[bytes, ToolResponse]:
        self.require_regular(target, found)
        wanted = Replacement(arguments.old_string, arguments.new_string, arguments.replace_all)
        return edited(target, found, [wanted])


def _invalid(message: str) -> ToolError:
    return ToolError(ErrorCode.INVALID_PARAM, message)


class MultiEditArguments(Arguments):
    path: str
    edits: Annotated[list[Replacement], Meta(min_length=1)]
    file_mtime_ms: int | None = None


class MultiEditTool(ChangingTool):
    name = "multi_edit"
    description = (
        "Several edits to one file. Each matches the original text, without overlap. "
        "All apply or none."
    )
    arguments_type = MultiEditArguments

    def draft(
        self, arguments: MultiEditArguments, target: Target, found: Reading
    ) -> tuple[bytes, ToolResponse]:
        self.require_regular(target, found)
        return edited(target, found, arguments.edits, num_edits=len(arguments.edits))


def edited(
    target: Target, found: Reading, wanted: Sequence[Replacement], **more: int
) -> tuple[bytes, ToolResponse]:
    document = TextFile(found.data)
    text = document.text
    notebook = Notebook.of(target.path, text)
    olds = [document.as_seen(each.old_string) for each in wanted]
    # What is in no cell but is in the JSON, such as metadata, is edited there.
    if notebook and any(old not in notebook.sources and old in text for old in olds):
        notebook = None
    if notebook:
        text = notebook.sources
        wanted = [
            Replacement(e.old_string, document.as_seen(e.new_string), e.replace_all) for e in wanted
        ]
    edits = _all_matches(text, olds, wanted)
    in_file = notebook.as_json_edits(edits) if notebook else edits
    if in_file is None:
        raise _invalid("old_string must lie within one cell. Leave out its last line end.")
    content = document.splice(in_file)

    edits = [(start, end, document.as_seen(new)) for start, end, new in edits]
    new_text = applied(notebook.text if notebook else text, edits)
    report = [f"Edited {target.given}: {counted(len(edits), 'replacement')}."]
    if not target.secret:  # leave to write it is not leave to read it
        report += _changed_lines(text, new_text, edits)
    report += islice(_indentation_slips(text, edits), 1)
    if not notebook and (broken := new_syntax_error(target.path, text, new_text)):
        report.append(broken)
    return content, ToolResponse.success(
        "\n".join(report),
        modified=content != found.data,
        changed_bytes=len(content) - len(found.data),
        backup=found.state.hash,
        replacements=len(edits),
        **more,
    )


def _all_matches(text: str, olds: Sequence[str], wanted: Sequence[Replacement]) -> list[Edit]:
    numbered: list[tuple[Edit, int]] = []
    size, misses = len(text), []
    for number, (old, each) in enumerate(zip(olds, wanted, strict=True), 1):
        try:
            starts = _matches(text, old, each, MAX_REPLACEMENTS - len(numbered))
        except ToolError as error:
            if len(wanted) == 1:
                raise
            misses.append(f"Edit {number}: {error}")
            if len(misses) == _MISSES_SHOWN:
                break
            continue
        # Before anything is built, as a short call can ask for more than memory holds.
        if (size := size + len(starts) * (len(each.new_string) - len(old))) > MAX_FILE_BYTES:
            limit = MAX_FILE_BYTES // MEGABYTE
            raise _invalid(f"The result would be over the limit of {limit} MB.")
        numbered += [((at, at + len(old), each.new_string), number) for at in starts]
    if misses:
        raise _invalid("No edit was made. " + "\n".join(misses))
    numbered.sort()
    for (earlier, one), (later, other) in pairwise(numbered):
        if later[0] < earlier[1]:
            raise _invalid(f"No edit was made. Edits {one} and {other} overlap: make them one.")
    return [edit for edit, _ in numbered]


def _matches(text: str, old: str, wanted: Replacement, most: int) -> list[int]:
    if not old:
        raise _invalid("old_string is empty. To create or fill a file, use write.")
    if old == wanted.new_string:
        raise _invalid("old_string and new_string are the same.")
    if (start := text.find(old)) < 0:
        raise _invalid(f"old_string was not found. {_nearest(text, old)}")
    if wanted.replace_all and (count := text.count(old)) > most:
        raise _invalid(f"{count:,} matches are over the limit of {MAX_REPLACEMENTS:,}. Use shell.")
    starts: list[int] = []
    # Without replace_all, matches that overlap each other are ambiguous too.
    while start >= 0 and (wanted.replace_all or len(starts) < _MATCHES_SHOWN):
        starts.append(start)
        start = text.find(old, start + (len(old) if wanted.replace_all else 1))
    if len(starts) > 1 and not wanted.replace_all:
        places = "\n".join(_line_at(text, at) for at in starts)
        raise _invalid(
            f"old_string matches more than once:\n{places}\n"
            "Add nearby lines to make it unique, or set replace_all."
        )
    return starts


def _line_bounds(text: str, offset: int) -> tuple[int, int]:
    end = text.find("\n", offset)
    return text.rfind("\n", 0, offset) + 1, len(text) if end < 0 else end


def _line_number(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


def _line_at(text: str, offset: int) -> str:
    start, end = _line_bounds(text, offset)
    return f"{_line_number(text, offset)}\t{excerpt(text[start:end], offset - start, _COLUMNS)}"


def _changed_lines(old: str, new: str, edits: Sequence[Edit]) -> list[str]:
    """As they now are. Around the few of a small edit, also the line above and below."""
    places: dict[int, int] = {}  # from the start of a line to the offset of interest in it
    for start, end in _changed_spans(old, edits):
        while len(places) <= _CHANGED_LINES_SHOWN and start < len(new):
            line_start, line_end = _line_bounds(new, start)
            places.setdefault(line_start, start)
            if (start := line_end + 1) >= end:
                break
        if len(places) > _CHANGED_LINES_SHOWN:
            shown = list(places.values())[: _CHANGED_LINES_SHOWN // 2]
            return [*(_line_at(new, at) for at in shown), "[More lines changed.]"]
    if not places and new:  # the end of the file was cut off
        return [_line_at(new, len(new) - 1)]
    for start in list(places) if len(edits) <= 2 else ():
        above, below = _line_bounds(new, max(0, start - 1))[0], _line_bounds(new, start)[1] + 1
        places = {at: at for at in (above, below) if at < len(new)} | places
    return [_line_at(new, at) for at in sorted(places.values())]


def _changed_spans(old: str, edits: Sequence[Edit]) -> Iterator[tuple[int, int]]:
    """In the new text, without what an edit only repeated."""
    shift = 0
    for start, end, new in edits[: 10 * _CHANGED_LINES_SHOWN]:
        for first, last, put in narrowed(start, old[start:end], new):
            if put or first < last:
                yield first + shift, first + shift + len(put)
            shift += len(put) - (last - first)


def _indentation_slips(text: str, edits: Sequence[Edit]) -> Iterator[str]:
    """A match that starts inside the indentation leaves all but its first line short of it."""
    for start, end, new in edits[:_MATCHES_SHOWN]:
        indentation = text[_line_bounds(text, start)[0] : start]
        added = [line for line in new.split("\n")[1:] if line.strip()]
        if not (indentation.isspace() and added):
            continue
        depth = len(indentation) + len(new) - len(new.lstrip(" \t"))
        lost = len(added[0]) - len(added[0].lstrip(" \t")) < depth
        if lost and (text[start] in " \t" or "\n" not in text[start:end]):
            yield (
                f"[Line {_line_number(text, start)} is indented further than old_string. "
                "Check the indentation of the lines that you added.]"
            )


def _nearest(text: str, old: str) -> str:
    """The lines that are most like the whole of `old`, and the first way in which they differ."""
    from rapidfuzz import fuzz, process

    if re.fullmatch(r"( *\d+\t.*\n?)+", old[:10_000]):
        return "Leave out the line numbers that read shows."
    lines = text.split("\n")
    wanted = old.removesuffix("\n").split("\n")[:_NEAREST_LINES_SHOWN]

    def squeezed(some: Sequence[str]) -> str:
        return "\n".join(line.strip()[:10_000] for line in some)

    # A single line may be any part of a line of the file.
    scorer = fuzz.partial_ratio if len(wanted) == 1 else fuzz.ratio
    firsts = set()
    for above, probe in sorted(enumerate(wanted), key=lambda pair: -len(pair[1].strip()))[:3]:
        probe = probe.strip()[:_COLUMNS]
        clip = 10_000 if len(wanted) == 1 else _COLUMNS
        choices = (
            line if 4 * len(line := each.strip()[:clip]) >= 3 * len(probe) else "" for each in lines
        )
        alike = process.extract(probe, choices, scorer=scorer, score_cutoff=60, limit=200)
        firsts |= {max(0, index - above) for _, _, index in alike}
    if not firsts:
        return "Read the file again."
    whole = squeezed(wanted)[: _COLUMNS if len(wanted) == 1 else None]

    def likeness(first: int) -> tuple[float, float]:
        there = squeezed(lines[first : first + len(wanted)])
        return scorer(whole, there), fuzz.ratio(whole, there)

    first = max(sorted(firsts), key=likeness)
    nearby = lines[first : first + len(wanted)]
    offset, difference = _first_difference("\n".join(wanted), "\n".join(nearby))
    shown = []
    for number, line in enumerate(nearby, first + 1):
        if difference and 0 <= offset <= len(line):
            difference = f"Line {number} {difference} "
        column = offset if 0 <= offset <= len(line) else 0
        shown.append(f"{number}\t" + excerpt(line, column, _COLUMNS).replace("\0", ""))
        offset -= len(line) + 1
    return "\n".join([f"{difference}The nearest text is:", *shown])


def _first_difference(old: str, there: str) -> tuple[int, str]:
    """Its offset in `there`, and words for it if it is one that the eye would miss."""
    from rapidfuzz import fuzz

    old, there = old[:10_000], there[:10_000]
    start = 0
    if "\n" not in old and not old[:1].isspace() and len(old) < len(there):
        aligned = fuzz.partial_ratio_alignment(old[:_COLUMNS], there)
        start = len(there) - len(there[aligned.dest_start if aligned else 0 :].lstrip())
    for at, (mine, real) in enumerate(zip(old, there[start:], strict=False), start):
        if mine != real:
            if unicodedata.combining(accent := there[at + 1 : at + 2] or " "):
                return at, f"has {real!r} and {_named(accent)} where old_string has {_named(mine)}."
            evident = all("!" <= each <= "~" for each in (mine, real)) or real == "\0"
            return at, "" if evident else f"has {_named(real)} where old_string has {_named(mine)}."
    return start, ""


def _named(character: str) -> str:
    if name := {" ": "a space", "\t": "a tab", "\n": "a line end"}.get(character):
        return name
    if "!" <= character <= "~":
        return repr(character)
    return f"U+{ord(character):04X} {unicodedata.name(character, '')}".rstrip()
