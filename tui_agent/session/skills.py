"""Skills and command files: prompts kept as Markdown. They are only text, and run nothing."""

import contextlib
import itertools
import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tui_agent.agent.prompt import unguarded
from tui_agent.errors import TuiAgentError
from tui_agent.history import headline
from tui_agent.text.decoding import decode, is_binary
from tui_agent.workspace.paths import Workspace, config_folder

MAX_FILE_BYTES = 500_000
_MOST_FILES = 2000
_DESCRIPTION_CHARS = 1024  # the specification's limit
_CATALOGUE_CHARS = 16_000
_NAME = re.compile(r"\w[\w.:-]{0,63}")
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(?:(.*?)\n)??---[ \t]*(?:\n|\Z)", re.DOTALL)
_FIELD = re.compile(r"^([\w-]+):(.*(?:\n(?:[ \t].*|(?=\n)))*)", re.MULTILINE)
_PLACEHOLDER = re.compile(r"\$ARGUMENTS(?:\[(\d)\])?|\$([1-9])(?!\d|[.,]\d)")


@dataclass(frozen=True, slots=True)
class Skill:
    """Or a command file, which is a skill that only the user starts."""

    name: str
    description: str
    file: Path
    origin: str  # "user" or "project"
    arguments: str = ""  # a hint, for the completions
    is_for_model: bool = False
    is_for_user: bool = True

    def prompt(self, arguments: str) -> str:
        """Read now, so that a change to the file needs no restart."""
        body = _read(self.file)[1]
        if self.file.name == "SKILL.md":
            body = f"Follow this skill. Its own files are in {self.file.parent}\n\n{body}"
        return expand(body, arguments)


def expand(template: str, arguments: str) -> str:
    try:
        words = shlex.split(arguments)
    except ValueError:  # as for an apostrophe
        words = arguments.split()

    def value(match: re.Match[str]) -> str:
        if not (match[1] or match[2]):
            return arguments
        index = int(match[1]) if match[1] else int(match[2]) - 1
        is_a_price = match[2] and index and f"${index}" not in template
        return words[index] if index < len(words) else match[0] if is_a_price else ""

    # Without arguments, a $1 is more likely part of a script that the text shows.
    pattern = _PLACEHOLDER if arguments else re.compile(r"\$ARGUMENTS(?:\[(\d)\])?()")
    text, used = pattern.subn(value, template)
    return text if used or not arguments else f"{text}\n\n{arguments}"


class Skills:
    """Where names clash the user's own comes first, so that a repository cannot replace it."""

    def __init__(self, workspace: Workspace) -> None:
        self.all: list[Skill] = []
        self.problems: list[str] = []
        seen: set[str] = set()
        for origin, file, name in itertools.islice(_files(workspace), _MOST_FILES):
            if (real := os.path.realpath(file)) in seen:
                continue
            seen.add(real)
            try:
                if origin == "project" and not unguarded(workspace, file):
                    raise TuiAgentError("it leads out of the workspace, or to a likely secret")
                self.all.append(_load(origin, file, name))
            except (TuiAgentError, OSError) as error:
                self.problems.append(f"Skipped {file}: {getattr(error, 'strerror', error)}.")

    def catalogue(self) -> str:
        """For the system prompt: names and descriptions, and where to read the rest."""
        skills = {each.name: each for each in reversed(self.all) if each.is_for_model}
        if not skills:
            return ""
        most = max(100, min(_DESCRIPTION_CHARS, _CATALOGUE_CHARS // len(skills)))
        lines = [
            f"- {name} ({skill.file}): {headline(skill.description, most)}"
            for name, skill in sorted(skills.items())
        ]
        return "\n".join(
            ["Skills. When one fits the task, read its file first and follow it:", *lines]
        )


def _files(workspace: Workspace) -> Iterator[tuple[str, Path, str]]:
    places = [
        ("user", Path.home()),
        ("project", workspace.working_dir),
        ("project", workspace.root),
    ]
    for origin, top in dict.fromkeys(places):
        for kind in (".agents", ".claude"):
            for folder in _children(top / kind / "skills"):
                if os.path.isfile(folder / "SKILL.md"):
                    yield origin, folder / "SKILL.md", folder.name
        own = [config_folder() / "commands"] if origin == "user" else []
        for commands in (*own, top / ".claude" / "commands"):
            for child in _children(commands):
                for file in (child, *_children(child)):
                    if file.suffix == ".md" and os.path.isfile(file):
                        parts = file.relative_to(commands).with_suffix("").parts
                        yield origin, file, ":".join(parts)


def _children(folder: Path) -> list[Path]:
    with contextlib.suppress(OSError):
        return sorted(folder.iterdir())
    return []


def _load(origin: str, file: Path, name: str) -> Skill:
    fields, body = _read(file)
    is_skill = file.name == "SKILL.md"
    description = " ".join(fields.get("description", "").split())
    if is_skill and _NAME.fullmatch(fields.get("name", "")):
        name = fields["name"]
    if not _NAME.fullmatch(name := name.replace(" ", "-")):
        raise TuiAgentError("its name cannot be typed as a command")
    if not (body or (is_skill and description)):
        raise TuiAgentError("it is empty")
    return Skill(
        name.lower(),
        description or body.partition("\n")[0].lstrip("# "),
        file,
        origin,
        headline(fields.get("argument-hint", "")),
        is_skill and fields.get("disable-model-invocation", "").lower() != "true",
        fields.get("user-invocable", "").lower() != "false",
    )


def _read(file: Path) -> tuple[dict[str, str], str]:
    with file.open("rb") as stream:
        data = stream.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise TuiAgentError(f"it is over the limit of {MAX_FILE_BYTES:,} bytes")
    if is_binary(data):
        raise TuiAgentError("it is not text")
    text = re.sub(r"\r\n?", "\n", decode(data))
    if found := _FRONT_MATTER.match(text):
        fields = {name.lower(): _value(rest) for name, rest in _FIELD.findall(found[1] or "")}
        return fields, text[found.end() :].strip()
    if file.name == "SKILL.md" and text.lstrip().startswith("---"):
        raise TuiAgentError("its front matter has no closing ---")
    return {}, text.strip()


def _value(written: str) -> str:
    """Each field is read alone, and as it stands where it is no YAML text: people write
    `description: Use when: …` and `argument-hint: [file] [line]`."""
    if written.lstrip().startswith(("'", '"', "|", ">")):
        import yaml

        with contextlib.suppress(yaml.YAMLError):
            if isinstance(value := yaml.load(f"_:{written}", yaml.BaseLoader)["_"], str):
                return value.strip()
    return written.strip()
