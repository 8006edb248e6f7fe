"""Seeded inputs: Markdown replies and git repositories."""

from __future__ import annotations

import random
import re
import shutil
import subprocess
from pathlib import Path

TARGET = "settings.py"
_WORDS = [
    "the",
    "a",
    "of",
    "to",
    "and",
    "in",
    "is",
    "that",
    "for",
    "with",
    "when",
    "each",
    "cache",
    "request",
    "handler",
    "module",
    "value",
    "buffer",
    "returns",
    "parser",
    "config",
    "error",
    "test",
    "function",
    "should",
    "before",
    "after",
    "queue",
    "worker",
    "state",
    "index",
    "update",
    "file",
    "path",
    "timeout",
    "retry",
    "result",
    "client",
    "server",
    "stream",
    "change",
    "because",
    "only",
    "then",
]
_TOKEN = re.compile(r" ?\w{1,7}| ?[^\w\s]{1,3}|\s+")


def revision(number: int) -> str:
    """The one line of the target file that the scripted edits change."""
    return f"REVISION = {number}"


def _words(rng: random.Random, low: int, high: int) -> str:
    return " ".join(rng.choices(_WORDS, k=rng.randint(low, high)))


def _name(rng: random.Random) -> str:
    return "_".join(rng.choices(_WORDS[12:20], k=2))


def _sentence(rng: random.Random) -> str:
    inline = rng.choice([f"`{_name(rng)}()`", f"**{_words(rng, 1, 3)}**", _words(rng, 1, 2)])
    return f"{_words(rng, 4, 9).capitalize()} {inline} {_words(rng, 3, 8)}."


def _function(rng: random.Random) -> str:
    lines = [f"def {_name(rng)}(items: list[str], limit: int = {rng.randint(1, 99)}) -> int:"]
    for _ in range(rng.randint(2, 6)):
        lines.append(f"    if len(items) > {rng.randint(1, 500)}:  # {_words(rng, 2, 5)}")
        lines.append(f'        limit += {_name(rng)}(items, "{_words(rng, 1, 3)}")')
    return "\n".join([*lines, "    return limit"])


def _section(rng: random.Random) -> list[str]:
    blocks = [
        f"## {_words(rng, 2, 5).capitalize()}",
        " ".join(_sentence(rng) for _ in range(rng.randint(2, 5))),
        "\n".join(f"- {_sentence(rng)}" for _ in range(rng.randint(3, 5))),
        f"```python\n{_function(rng)}\n```",
    ]
    if rng.random() < 0.4:
        rows = [f"| `{_name(rng)}` | {rng.randint(1, 999)} | {_words(rng, 3, 6)} |" for _ in "1234"]
        blocks.append("\n".join(["| Name | Calls | Note |", "|---|---|---|", *rows]))
    return blocks


def markdown(tokens: int, seed: int, end_glyph: str) -> list[str]:
    """Whole Markdown blocks totalling at least `tokens` tokens, then a line with the glyph."""
    rng = random.Random(seed)
    result: list[str] = []
    while True:
        for block in _section(rng):
            result += _TOKEN.findall(block + "\n\n")
            if len(result) >= tokens:
                return [*result, f"Finished {end_glyph}.\n"]


def repository(scratch: Path, files: int) -> Path:
    """A clean git repository of `files` source files, built once and reused."""
    root = scratch / f"repo-{files}"

    def git(*args: str) -> None:
        options = ["-c", "user.name=Race", "-c", "user.email=race@example.invalid"]
        subprocess.run(["git", *options, "-c", "gc.auto=0", *args], cwd=root, check=True)

    if not (root / ".git/refs/tags/start").exists():
        shutil.rmtree(root, ignore_errors=True)
        rng = random.Random(files)
        for index in range(files - 1):
            path = root / f"pkg{index // 1000}" / f"part{index // 50 % 20}" / f"mod{index}.py"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text("\n\n\n".join(_function(rng) for _ in range(3)) + "\n")
        (root / TARGET).write_text(f'"""Settings."""\n\n{revision(0)}\nDEBUG = False\n')
        git("init", "-q", "-b", "main")
        git("-c", "core.compression=1", "add", "-A")
        git("commit", "-q", "-m", "Start")
        git("repack", "-adq", "--window=0")
        git("tag", "start")
    git("reset", "-q", "--hard", "start")
    git("clean", "-qfdx")
    return root
