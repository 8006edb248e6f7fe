"""Telling the changes that only reformat from those that may mean something.

Two stretches of code are the same if their tokens are. In doubt, a change means something.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby, pairwise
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


def split_by_meaning(
    name: str, old: Sequence[str], new: Sequence[str], hunks: Sequence[Hunk]
) -> tuple[list[Hunk], list[Hunk]]:
    """The hunks that may mean something, and those that only reformat. One may become several."""
    extension = name.rpartition(".")[2].lower()
    old_tokens, new_tokens = _tokens(old, extension), _tokens(new, extension)
    found: tuple[list[Hunk], list[Hunk]] = [], []
    # A formatter can move tokens past a line or two that it leaves as they were.
    for group in grouped(hunks, 1):
        whole = Hunk(group[0].old_start, group[-1].old_end, group[0].new_start, group[-1].new_end)
        pieces = list(_pieces(whole, old_tokens, new_tokens))
        verdicts = [is_same for _, is_same in pieces]
        if not all(verdicts):
            # Blank lines and indentation go with the code that called for them.
            verdicts = [same and not _only_spaced(piece, old, new) for piece, same in pieces]
        for is_same, run in groupby(zip(verdicts, pieces, strict=True), lambda each: each[0]):
            spans = [piece for _, (piece, _) in run]
            found[is_same].extend(_hunks_within(spans[0], spans[-1], old, new))
    return found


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


def _pieces(
    span: Hunk, old: Sequence[list[str]], new: Sequence[list[str]]
) -> Iterator[tuple[Hunk, bool]]:
    """Cut wherever a line starts at the same token on both sides. Each says if it is the same."""
    sides = old[span.old_start : span.old_end], new[span.new_start : span.new_end]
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
    ordered = [(0, 0)]
    for cut in [*cuts, (len(sides[0]), len(sides[1]))]:
        if cut != ordered[-1] and cut[0] >= ordered[-1][0] and cut[1] >= ordered[-1][1]:
            ordered.append(cut)
    for (a, c), (b, d) in pairwise(ordered):
        is_same = left[old_starts[a] : old_starts[b]] == right[new_starts[c] : new_starts[d]]
        top, beside = span.old_start, span.new_start
        yield Hunk(top + a, top + b, beside + c, beside + d), is_same


def _lines_by_start(starts: Sequence[int]) -> dict[int, list[int]]:
    """Lines with no tokens start where the next one does."""
    return {start: [*lines] for start, lines in groupby(range(len(starts)), starts.__getitem__)}


@dataclass(slots=True)
class _Token:
    line: int
    text: str  # empty once it has been found to mean nothing


def _tokens(lines: Sequence[str], extension: str) -> list[list[str]]:
    """Those of each line. In an unknown language, only space at its end means nothing."""
    if (syntax := _SYNTAXES.get(extension)) is None:
        return [[line.rstrip("\r\n" if extension in _SPACE_COUNTS else None)] for line in lines]
    tokens = list(_scanned("".join(lines), syntax))
    _drop_optional_punctuation(tokens, syntax)
    by_line: list[list[str]] = [[] for _ in lines]
    for token in tokens:
        if token.text:
            by_line[min(token.line, len(lines) - 1)].append(token.text)
    return by_line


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


def _drop_optional_punctuation(tokens: list[_Token], syntax: _Syntax) -> None:
    """A comma before a closing bracket, and the parentheses that let an expression wrap."""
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
