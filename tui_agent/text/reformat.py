"""Telling the changes that only reformat from those that may mean something.

Two stretches of code are the same if their tokens are. In doubt, a change means something.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, groupby, pairwise
from keyword import iskeyword

from tui_agent.text.diff import Hunk, diff_lines, grouped

_QUOTED = r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"""
_TRIPLE = r'"""(?:\\.|.)*?"""|' + r"'''(?:\\.|.)*?'''"
_PLAIN = r"\w+|\+\+|--|\n|\S"
_SLASHED = re.compile(
    rf"//[^\n]*|/\*.*?\*/|{_TRIPLE}|{_QUOTED}|`(?:\\.|[^`])*`|{_PLAIN}", re.DOTALL
)
# In a selector, a space before a name is a combinator.
_STYLED = re.compile(rf"/\*.*?\*/|{_QUOTED}|(?<=[\w)\]]) (?=[.#:\[])|{_PLAIN}", re.DOTALL)
_HASHED = re.compile(rf"#[^\n]*|{_TRIPLE}|{_QUOTED}|\\\r?\n|{_PLAIN}", re.DOTALL)
_OPENERS, _CLOSERS = frozenset("([{"), frozenset(")]}")
_SPACE_COUNTS = ("md", "csv", "tsv", "diff", "patch")  # even at the end of a line
_BEFORE_AN_EXPRESSION = frozenset(["=", "return", "if", "elif", "while", "assert", "in", "import"])


@dataclass(frozen=True, slots=True)
class _Syntax:
    tokens: re.Pattern[str]
    either_quote: bool = False  # single and double ones mean the same
    indented: bool = False  # outside brackets, line ends and indentation count


_SYNTAXES = {
    extension: syntax
    for extensions, syntax in (
        ("py pyi pyx bzl toml", _Syntax(_HASHED, either_quote=True, indented=True)),
        ("js jsx mjs cjs ts tsx mts", _Syntax(_SLASHED, either_quote=True)),
        ("css scss less", _Syntax(_STYLED, either_quote=True)),
        ("c h cc cpp hpp cs dart go java json jsonc kt php proto rs swift", _Syntax(_SLASHED)),
    )
    for extension in extensions.split()
}


@dataclass(slots=True)
class _Token:
    line: int
    text: str  # empty once it has been found to mean nothing


class _Code:
    """Each line's tokens. In an unknown language, only space at its end means nothing."""

    def __init__(self, name: str, lines: Sequence[str]) -> None:
        extension = name.rpartition(".")[2].lower()
        self.wrapped: set[int] = set()  # lines that must stay with the one above
        if (syntax := _SYNTAXES.get(extension)) is None:
            ends = "\r\n" if extension in _SPACE_COUNTS else None
            self.tokens = [[line.rstrip(ends)] for line in lines]
            return
        tokens = list(_scanned("".join(lines), syntax))
        self.wrapped = _drop_optional_punctuation(tokens, syntax)
        self.tokens = [[] for _ in lines]
        for token in tokens:
            if token.text:
                self.tokens[min(token.line, len(lines) - 1)].append(token.text)


def _scanned(text: str, syntax: _Syntax) -> Iterator[_Token]:
    line = depth = line_start = 0
    is_open = False  # a statement is under way
    for match in syntax.tokens.finditer(text if text.endswith("\n") else text + "\n"):
        token = match[0]
        if token in ("\n", "\\\n", "\\\r\n"):
            if token == "\n" and is_open and not depth:
                is_open = False
                if syntax.indented:
                    yield _Token(line, "\n")
            line, line_start = line + 1, match.end()
            continue
        if syntax.indented and not is_open and token[0] != "#":
            yield _Token(line, "\t" + text[line_start : match.start()])
        is_open = True
        depth = max(0, depth + (token in _OPENERS) - (token in _CLOSERS))
        if syntax.either_quote and token[0] in "'\"" and len(token) > 1:
            fence = 3 if token[:3] == token[0] * 3 else 1
            inside = token[fence:-fence].replace("\\'", "'").replace('\\"', '"')
            token = f'"{inside}"'
        elif token.startswith(("#", "//")):
            token = token[0] + token.removeprefix("//").removeprefix("#").strip()
        first, *rest = token.replace("\r\n", "\n").split("\n")
        yield _Token(line, first)
        for part in rest:
            line += 1
            yield _Token(line, "\n" + part)


def _drop_optional_punctuation(tokens: list[_Token], syntax: _Syntax) -> set[int]:
    """A comma before a closing bracket, and the parentheses that let an expression wrap.

    Returns the lines that start inside such parentheses.
    """
    wrapped: set[int] = set()
    opened: list[list[int]] = []  # each bracket's place, and then its commas'
    for at, token in enumerate(tokens):
        if token.text in _OPENERS:
            opened.append([at])
        elif token.text == "," and opened:
            opened[-1].append(at)
        elif token.text in _CLOSERS and opened:
            start, *commas = opened.pop()
            opener, before = tokens[start], tokens[start - 1].text if start else ""
            is_import = before == "import"
            follows_a_value = before in _CLOSERS or (
                before.isidentifier() and not iskeyword(before)
            )
            makes_a_tuple = opener.text == ("[" if follows_a_value else "(") and not is_import
            if commas[-1:] == [at - 1] and not (makes_a_tuple and len(commas) == 1):
                tokens[at - 1].text = ""
            wraps = opener.text == "(" and before in _BEFORE_AN_EXPRESSION and at > start + 1
            ends = at + 1 < len(tokens) and tokens[at + 1].text in ("\n", ":")
            if syntax.indented and wraps and ends and not opened and (is_import or not commas):
                opener.text = token.text = ""
                wrapped.update(range(opener.line + 1, token.line + 1))
    return wrapped


def split_by_meaning(
    name: str, old: Sequence[str], new: Sequence[str], hunks: Sequence[Hunk]
) -> tuple[list[Hunk], list[Hunk]]:
    """The hunks that may mean something, and those that only reformat. One may become several."""
    old_code, new_code = _Code(name, old), _Code(name, new)
    found: tuple[list[Hunk], list[Hunk]] = [], []
    for span in _spans(hunks, old_code, new_code):
        pieces = list(_pieces(span, old_code, new_code))
        verdicts = [is_same for _, is_same in pieces]
        if not all(verdicts):
            # Blank lines and indentation go with the code that called for them.
            verdicts = [same and not _only_spaced(piece, old, new) for piece, same in pieces]
        for is_same, run in groupby(zip(verdicts, pieces, strict=True), lambda each: each[0]):
            spans = [piece for _, (piece, _) in run]
            found[is_same].extend(_hunks_within(spans[0], spans[-1], old, new))
    return found


def means_the_same(name: str, one: Sequence[str], other: Sequence[str]) -> bool:
    left, right = ([*chain.from_iterable(_Code(name, side).tokens)] for side in (one, other))
    return left == right


def _spans(hunks: Sequence[Hunk], old: _Code, new: _Code) -> list[Hunk]:
    """Stretches to judge apart. A formatter can move tokens past a line that it leaves alone."""
    spans: list[Hunk] = []
    for group in grouped(hunks, 1):
        a, b, c, d = group[0].old_start, group[-1].old_end, group[0].new_start, group[-1].new_end
        floor = spans[-1].old_end if spans else 0
        while a > floor and (a in old.wrapped or c in new.wrapped):
            a, c = a - 1, c - 1
        if spans and a <= floor:
            earlier = spans.pop()
            a, c = earlier.old_start, earlier.new_start
        while (
            b < len(old.tokens) and d < len(new.tokens) and (b in old.wrapped or d in new.wrapped)
        ):
            b, d = b + 1, d + 1
        spans.append(Hunk(a, b, c, d))
    return spans


def _only_spaced(piece: Hunk, old: Sequence[str], new: Sequence[str]) -> bool:
    sides = old[piece.old_start : piece.old_end], new[piece.new_start : piece.new_end]
    before, after = ([line.lstrip() for line in side if line.strip()] for side in sides)
    return before == after


def _hunks_within(first: Hunk, last: Hunk, old: Sequence[str], new: Sequence[str]) -> list[Hunk]:
    left, right = first.old_start, first.new_start
    return [
        Hunk(h.old_start + left, h.old_end + left, h.new_start + right, h.new_end + right)
        for h in diff_lines(old[left : last.old_end], new[right : last.new_end])
    ]


def _pieces(span: Hunk, old: _Code, new: _Code) -> Iterator[tuple[Hunk, bool]]:
    """Cut wherever a line starts at the same token on both sides. Each says if it is the same."""
    top, beside = span.old_start, span.new_start
    sides = old.tokens[top : span.old_end], new.tokens[beside : span.new_end]
    left, right = ([token for line in side for token in line] for side in sides)
    old_starts, new_starts = ([0, *accumulate(map(len, side))] for side in sides)
    old_lines, new_lines = (_lines_by_start(starts) for starts in (old_starts, new_starts))
    cuts = [(0, 0)]
    old_at = new_at = 0
    for hunk in [*diff_lines(left, right), Hunk(len(left), len(left), len(right), len(right))]:
        for offset in range(hunk.old_start - old_at + 1):
            olds, news = old_lines.get(old_at + offset), new_lines.get(new_at + offset)
            if olds and news:
                cuts += (olds[0], news[0]), (olds[-1], news[-1])
        old_at, new_at = hunk.old_end, hunk.new_end
    cuts = [(a, c) for a, c in cuts if top + a not in old.wrapped and beside + c not in new.wrapped]
    ordered = [(0, 0)]
    for cut in [*cuts, (len(sides[0]), len(sides[1]))]:
        if cut != ordered[-1] and cut[0] >= ordered[-1][0] and cut[1] >= ordered[-1][1]:
            ordered.append(cut)
    for (a, c), (b, d) in pairwise(ordered):
        is_same = left[old_starts[a] : old_starts[b]] == right[new_starts[c] : new_starts[d]]
        yield Hunk(top + a, top + b, beside + c, beside + d), is_same


def _lines_by_start(starts: Sequence[int]) -> dict[int, list[int]]:
    """Lines with no tokens start where the next one does."""
    return {start: [*lines] for start, lines in groupby(range(len(starts)), starts.__getitem__)}
