"""A command line as the programs that it runs, where that can be told for certain."""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Language, Node

_LONGEST = 20_000
_GROUPS = ("program", "list", "pipeline", "subshell", "redirected_statement")
_JOINTS = ("&&", "||", "|", "|&", ";", "&", "(", ")", "comment")
_KEYWORDS = ("time", "coproc", "do", "done", "then", "else", "elif", "fi", "esac", "{", "}", "!")
# The parser and bash disagree about a continued line, and about what is a space.
_MISREAD = re.compile(r"\\\n|[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff]")
_CONTINUED = re.compile(r"(?<=[^\\\s] )\\\n(?= )")
_PIECE = re.compile(
    r"""'(?P<single>[^']*)'
      | "(?P<double>(?:[^"\\$`]|\\.|\$(?=["?]))*)"
      | \\(?P<escaped>.)
      | (?P<bare>(?:[^\s'"\\$`;&|<>()]|\$\?)+)""",
    re.VERBOSE | re.DOTALL,
)
# How models write a commit message. Old versions of bash end it at the first `)`, so it may
# hold nothing that would then expand.
_MESSAGE = re.compile(r'''"\$\(cat <<'(\w+)'\n((?:(?!\1)[^\n"$`\\]*\n)*)\1\n *\)"''')
_MESSAGE_AS_INPUT = re.compile(
    r"(?P<start>[^#]*? (?:-F|--file)[ =]?)- +<<'(?P<end>\w+)'(?P<rest>(?: [^\n\\<]*)?)\n"
    r"(?:.*\n)*?(?P=end)(?:\n|\Z)"
)
_REDIRECTION = re.compile(r"(?:\d?(>>?|<|>\|)|&>>?)[ \t]*(.+)", re.DOTALL)


class _Unsure(Exception):
    pass


@dataclass(frozen=True, slots=True)
class Part:
    """One program with its arguments. Any variables that it is given are its first words."""

    words: tuple[str, ...]
    patterns: frozenset[int] = frozenset()  # the words that the shell will match to file names


@dataclass(frozen=True, slots=True)
class CommandLine:
    parts: tuple[Part, ...]
    reads: tuple[str, ...]  # by redirection
    writes: tuple[str, ...]


@functools.cache
def _bash() -> "Language":
    import tree_sitter_bash
    from tree_sitter import Language

    return Language(tree_sitter_bash.language())


@functools.lru_cache(maxsize=32)
def parse(command: str) -> CommandLine | None:
    """None for all but pipes and lists of commands whose words are spelled out."""
    if len(command) <= _LONGEST and (commit := _MESSAGE_AS_INPUT.match(command)):
        # Quoted, as the parser loses a bare dash before a redirection.
        start, line = _parse(f"{commit['start']}-"), f"{commit['start']}'-'{commit['rest']}"
        if start and start.parts[-1].words[:2] == ("git", "commit") and _parse(line):
            command = f"{line}\n{command[commit.end() :]}"
    return _parse(command)


def _parse(command: str) -> CommandLine | None:
    from tree_sitter import Parser

    if "#" not in command:  # as a comment cannot be continued
        command = _CONTINUED.sub("", command)
    if len(command) > _LONGEST or _MISREAD.search(command):
        return None
    source = command.encode()
    top = Parser(_bash()).parse(source).root_node
    parts, reads, writes = [], list[str](), list[str]()
    try:
        end = 0
        for node in _leaves(top):
            # Whatever the parser passed over, bash would not.
            if source[end : node.start_byte].strip(b" \t\n"):
                raise _Unsure
            if node.type == "comment" and source[: node.start_byte][-1:] not in b" \t\n":
                raise _Unsure
            end = node.end_byte
            if node.type == "command":
                parts.append(_part(node, source))
            elif node.type == "file_redirect":
                _redirect(source[node.start_byte : end].decode(), reads, writes)
    except (_Unsure, RecursionError):
        return None
    if top.has_error or not parts or source[end:].strip(b" \t\n"):
        return None
    return CommandLine(tuple(parts), tuple(reads), tuple(writes))


def _leaves(node: "Node") -> Iterator["Node"]:
    if node.type in _GROUPS:
        for child in node.children:
            yield from _leaves(child)
    elif node.type in ("command", "file_redirect", *_JOINTS):
        yield node
    else:
        raise _Unsure


def _part(command: "Node", source: bytes) -> Part:
    words: list[str] = []
    patterns, end = set(), None
    for node in command.children:
        if end is not None and not re.fullmatch(rb"[ \t]+", source[end : node.start_byte]):
            raise _Unsure
        end = node.end_byte
        word, is_pattern = _word(source[node.start_byte : end].decode())
        if is_pattern:
            patterns.add(len(words))
        words.append(word)
    if words[0] in _KEYWORDS or 0 in patterns:
        raise _Unsure
    return Part(tuple(words), frozenset(patterns))


def _word(text: str) -> tuple[str, bool]:
    """Without its quotes, and whether it is a pattern."""
    if message := _MESSAGE.fullmatch(text):
        return message[2].rstrip("\n"), False
    pieces = list(_PIECE.finditer(text))
    if not pieces or "".join(piece[0] for piece in pieces) != text or text.startswith("#"):
        raise _Unsure
    bare = "".join(piece["bare"] or "" for piece in pieces)
    if re.search(r"\{.*(,|\.\.).*\}", bare):
        raise _Unsure
    word = "".join(
        re.sub(r'\\([$`"\\])', r"\1", piece["double"])
        if piece["double"]
        else piece["single"] or piece["escaped"] or piece["bare"] or ""
        for piece in pieces
    )
    return word, bool(re.search(r"[*?[]", bare.replace("$?", "")))


def _redirect(text: str, reads: list[str], writes: list[str]) -> None:
    if re.fullmatch(r"\d?>&[12]", text):
        return
    if not (found := _REDIRECTION.fullmatch(text)):
        raise _Unsure
    target, is_pattern = _word(found[2])
    if is_pattern:
        raise _Unsure
    if target != "/dev/null":
        (reads if found[1] == "<" else writes).append(target)
