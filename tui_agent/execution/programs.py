"""What we know of programs: which only read, what rule suits each, and what each does for good."""

import functools
import glob
import os
import re
import shlex
import shutil
from collections.abc import Collection
from pathlib import Path

from tui_agent.execution.command_line import CommandLine, Part, parse
from tui_agent.execution.special_files import findings, git_folders, read_small
from tui_agent.workspace import sensitive
from tui_agent.workspace.paths import Workspace, find_root
from tui_agent.workspace.system import shell_name

Words = tuple[str, ...]

_MOST_MOVES = 6
_ANY = r"(?!--f(i|$)).*"  # but --files0-from, which reads files that are not named
_GIT_SHOWING = (
    r"-[\dbpsuwzMCRiEF]+|-[nUSGL].*|--(stat|numstat|shortstat|name-only|name-status|summary|patch"
    r"|no-patch|cached|staged|check|color|no-color|word-diff|unified|diff-filter|oneline|graph|all"
    r"|decorate|format|pretty|date|since|until|author|grep|follow|reverse|max-count|no-merges"
    r"|first-parent|abbrev-commit|exit-code|quiet|no-ext-diff|ignore-all-space|merge-base)(=.*)?"
)
# The options with which each program changes nothing and starts nothing.
_READING = {
    **dict.fromkeys(("cat", "head", "tail", "wc", "nl", "tac", "cut", "tr", "cmp", "comm"), _ANY),
    **dict.fromkeys(("ls", "stat", "du", "df", "pwd", "realpath", "readlink", "which"), _ANY),
    **dict.fromkeys(("echo", "true", "false", "sleep", "seq", "basename", "dirname"), _ANY),
    **dict.fromkeys(("uname", "whoami", "id", "nproc"), _ANY),
    "sort": r"-[bdfghnrsuV]+|-[kt].*",
    "uniq": r"-[cdiu]+",
    "diff": r"-[bBiquwy]+|-U\d*|--(brief|unified)",
    "file": r"-[bi]+",
    "tree": r"-[adfFLI]",
    "sed": r"-n",
    "grep": r"-[\dABCEFGHILPabcehilmnoqrsvwx]+|--(include|exclude|exclude-dir|color)=.*",
    "rg": r"-[\dABCFHINSUceilmnoqsvwx]+|-[gtT]|--(files|glob|type|no-heading|line-number|count"
    r"|ignore-case|fixed-strings|files-with-matches|color|max-count|context|hidden)(=.*)?",
    "find": r"-(i?name|i?path|i?regex|type|m(ax|in)depth|size|mtime|mmin|newer|empty|not|a|o|and|or"
    r"|prune|print0?|\d+[ckMG]?)",
    "git status": r"-[sbz]+|-u\w*|--(short|branch|porcelain|untracked-files|ignored)(=.*)?",
    **dict.fromkeys(("git diff", "git log", "git show"), _GIT_SHOWING),
    "git blame": r"-[swMC]+|-L.*",
    "git ls-files": r"-[cdmosz]+|--(cached|others|modified|deleted|exclude-standard)",
    "git rev-parse": r"--(abbrev-ref|short|verify|show-toplevel|git-dir|is-inside-work-tree)",
    "git branch": r"-[arv]+|--(all|list|remotes|show-current)",
}
# Not yarn, cargo, go and the like, for which a project's files choose the program that answers.
_ASKS_VERSION = re.compile(
    r"(node|npm|python[\d.]*|pip3?|uv|ruff|git|make|cmake|gcc|g\+\+|cc|clang|ruby|perl|java|bash"
    r"|docker|rg) --version|(node|npm) -v|python[\d.]* -V|java -version"
)
_GIT_STARTS_PROGRAMS = re.compile(
    r"fsmonitor|external|textconv|command|program|promisor|partialclone|worktreeconfig"
    r"|\[\s*(filter|include|hook)",
    re.IGNORECASE,
)

_INTERPRETER = re.compile(
    r"(python|pypy|node|ruby|perl|php|lua|tclsh|pwsh)[\d.]*|(ba|da|z|k|fi)?sh|tsx|ts-node|Rscript"
)
_RUNNERS = (
    *("uv run", "poetry run", "pipenv run", "pdm run", "hatch run", "bundle exec"),
    *("npx", "bunx", "uvx", "npm exec", "pnpm exec", "pnpm dlx", "yarn dlx"),
)
# Given more arguments, these can do anything.
_NO_RULE = (
    *("rm", "rmdir", "mv", "cp", "dd", "ln", "chmod", "chown", "shred", "truncate", "tee", "kill"),
    *("pkill", "killall", "sudo", "doas", "su", "env", "eval", "exec", "source", ".", "command"),
    *("xargs", "find", "sed", "awk", "timeout", "nohup", "nice", "watch", "curl", "wget", "ssh"),
    *("scp", "rsync", "tar", "cd", "export", "docker run", "docker exec", "git config", "gh api"),
    *("git stash", "git clean"),
)
_WITH_SUBCOMMANDS = (
    *("git", "npm", "pnpm", "yarn", "bun", "deno", "cargo", "go", "uv", "pip", "pip3", "poetry"),
    *("docker", "podman", "kubectl", "gh", "brew", "apt", "apt-get", "dotnet", "bundle", "gem"),
    *("npm run", "pnpm run", "yarn run", "bun run", "deno run", "uv pip", "uv tool", "go mod"),
    *("docker compose", "gh pr", "gh issue", "gh run", "gh repo", "gh release", "terraform"),
)
_CHECKERS = (
    *("pytest", "mypy", "pyright", "ruff", "black", "flake8", "tox", "tsc", "eslint", "prettier"),
    *("jest", "vitest", "rspec", "ctest", "unittest", "mkdir", "touch"),
)
# Git takes the start of a long option for the whole.
_FORCING = re.compile(
    r"--(for(ce?.*)?|ha(rd?)?|del\w*|mir\w*|disc[\w-]*)|-[a-zA-Z]*[fD][a-zA-Z]*|[+:].+"
)
_FORCING_BY_VERB = {
    "push": r"-[a-z]*d[a-z]*|--pru\w*",
    "checkout": r"-[a-z]*B.*",
    "switch": r"-[a-z]*C.*",
    "stash": r"drop|clear",
    "tag": r"-d",
    "branch": r"-[a-z]*[MC][a-z]*",
}

_INSTALL = (
    r"(pip3?|uv( pip| tool)?|npm|pnpm|yarn|bun|cargo|go|poetry|gem|bundle|brew|apt(-get)?|dnf)"
    r" (install|uninstall|i|ci|add|remove|sync|update|upgrade|get|fetch)"
)
_FOR_GOOD = (
    (r"git push", "It changes the remote repository."),
    (
        r"git push( \S+)* (--force\S*|--delete|-[a-z]*[fd][a-z]*|[+:]\S+)",
        "Commits there may be lost.",
    ),
    (
        r"git (restore(?!.* --staged)|checkout( \S+)* (--|\.))",
        "It replaces uncommitted edits, yours too.",
    ),
    (r"git (reset --hard|stash (drop|clear)|branch -D)", "It discards work that git holds."),
    (
        r"git clean(?!.* (-[a-z]*n|--dry-run))",
        "It deletes what git does not track. Undo cannot return packages or very large files.",
    ),
    (
        r"git stash(?! (list|show|pop|apply|drop|clear|branch))",
        "It moves all uncommitted work, yours too, out of the files until it is popped.",
    ),
    (
        r"git (commit|add|rm|mv|merge|rebase|reset|restore|checkout|switch|stash|tag|pull|fetch"
        r"|cherry-pick|revert|am|init|config|worktree|branch -[dmMcC])",
        "It changes git's own records, which undo leaves alone.",
    ),
    (
        r"(npm|pnpm|yarn|cargo|uv|poetry) publish|twine upload|docker push",
        "It publishes a package.",
    ),
    (
        _INSTALL,
        "It changes installed packages, which undo leaves alone, and may run their own code.",
    ),
    (r"curl|wget|ssh|scp|rsync|gh|git clone", "It uses the network: what is sent stays sent."),
    (r"docker|podman|kubectl|terraform|systemctl|aws|gcloud", "It acts on services or containers."),
    (r"psql|mysql|redis-cli|mongosh", "It may change a database."),
    (r"kill|pkill|killall", "It ends processes."),
    (r"sudo|doas|su", "It runs as root."),
)
_ANYTHING = "It runs with all your rights, and undo returns only the workspace's files."


class Judge:
    """Judges one command line, as it would run with no sandbox."""

    def __init__(self, command: str, workspace: Workspace) -> None:
        self._command, self._workspace = command, workspace

    @functools.cached_property
    def _line(self) -> CommandLine | None:
        return parse(self._command) if "bash" in shell_name() else None

    @functools.cached_property
    def _folders(self) -> set[Path]:
        """A `cd` may fail or be in a subshell, so a path has to be right from each of these."""
        start = self._workspace.working_dir
        folders = {next(filter(os.path.isdir, (start, *start.parents)))}
        for move in self._moves[:_MOST_MOVES]:
            # Bash takes `..` from the name of a folder, where the system would follow its link.
            targets = [each / move.words[-1] for each in folders]
            moved = {
                Path(way(each)) for each in targets for way in (os.path.realpath, os.path.normpath)
            }
            folders.update(filter(os.path.isdir, moved))
        return folders

    @property
    def _moves(self) -> list[Part]:
        parts = self._line.parts if self._line else ()
        moves = []
        for part in parts:
            if part.words[0] in ("cd", "pushd", "popd"):
                moves.append(part)
            elif without_folder(part) is not part:
                moves.append(
                    Part(("cd", part.words[2]), frozenset({1} if 2 in part.patterns else ()))
                )
        return moves

    def only_reads(self) -> bool:
        """It changes nothing, names no secret, and looks at nothing outside the workspace."""
        line = self._plain()
        return line is not None and all(map(self._reads, line.parts))

    def is_allowed_by(self, rules: Collection[str]) -> bool:
        """A rule covers some part of it, and each other part only reads."""
        if (line := self._plain()) is None:
            return False
        others = self._uncovered(line, rules)
        return len(others) < len(line.parts) and all(map(self._reads, others))

    def suggested_rules(self, saved: Collection[str], *, sandboxed: bool = False) -> list[str]:
        """Those that would allow it beside the `saved` ones. Empty if it is better to ask.

        A rule takes a program out of the sandbox for good, so where commands are `sandboxed`
        there is none for a part that may only have come along.
        """
        if (line := self._plain()) is None:
            return []
        others = self._uncovered(line, saved)
        wanting = [part for part in others if not self._reads(part)]
        wanting = wanting or [part for part in others if part.words[0] != "cd"][:1]
        words = {_rule_for(without_folder(part).words): part for part in wanting}
        if any(self._is_secret(word) for rule in words for word in rule[1:]):
            return []
        rules = {shlex.join(rule): part for rule, part in words.items()}
        if not (all(rules) and self.is_allowed_by([*saved, *rules])):
            return []
        if sandboxed and sum(not self._reads(part) for part in line.parts) > 1:
            return [rule for rule, part in rules.items() if _lasting_effects(part)]
        return list(rules)

    def what_lasts(self) -> str:
        """In plain words, what undo could not take back."""
        line = parse(self._command)
        if line is None:
            texts = re.split(r"[;&|\n(`\0]+", self._command[:20_000])
            parts = [Part(tuple(text.split())) for text in texts if text.strip()]
        else:
            parts = list(line.parts)
        said = []
        for part in parts:
            said += _lasting_effects(part)
            if part.words[0] in ("rm", "mv", "shred") and not all(map(self._inside, part.words)):
                said.append("It removes files outside the workspace, for good.")
            if secrets := [word for word in part.words[1:] if self._is_secret(word)]:
                said.append(f"It can show {secrets[0]} to the model.")
        if line and not all(map(self._inside, line.writes)):
            said.append("It writes a file outside the workspace.")
        return " ".join(dict.fromkeys(said)) or _ANYTHING

    def _plain(self) -> CommandLine | None:
        """The line, if it stays in the workspace and its redirections are harmless."""
        line = self._line
        if line is None or line.writes or not all(map(self._is_open, (".", *line.reads))):
            return None
        spelled_out = (
            len(move.words) == 2 and not move.patterns and move.words[1][:1] not in "-+~"
            for move in self._moves
        )
        return line if len(self._moves) <= _MOST_MOVES and all(spelled_out) else None

    def _uncovered(self, line: CommandLine, rules: Collection[str]) -> list[Part]:
        prefixes = [
            parsed.parts[0].words
            for parsed in map(parse, rules)
            if parsed and len(parsed.parts) == 1
        ]
        return [
            part for part in line.parts if not any(self._covers(each, part) for each in prefixes)
        ]

    def _covers(self, prefix: tuple[str, ...], part: Part) -> bool:
        rest = _after(prefix, part)
        return rest is not None and not (any(map(self._is_secret, rest)) or _forces(part, rest))

    def _places(self, word: str) -> list[Path]:
        return [Path(os.path.realpath(each / os.path.expanduser(word))) for each in self._folders]

    def _inside(self, word: str) -> bool:
        return "$" not in word and all(
            real.is_relative_to(self._workspace.root) and not self._workspace.is_own(real)
            for real in self._places(word)
        )

    def _is_secret(self, word: str) -> bool:
        """Also as the value of an option, or as git names a file in a commit."""
        root = self._workspace.root
        for name in filter(None, {word, *re.split("[=:@]", word)[-2:]}):
            for real in self._places(name):
                if " " in name and not os.path.exists(real):
                    continue  # a message, such as "Ignore .env"
                if sensitive.is_secret(name) or (
                    sensitive.is_secret(self._workspace.relative(real))
                    if real.is_relative_to(root)
                    else sensitive.is_private(real)
                ):
                    return True
        return False

    def _is_open(self, word: str) -> bool:
        return self._inside(word.replace("$", "")) and not self._is_secret(word)

    def _reads(self, part: Part) -> bool:
        program, *arguments = words = self._expanded(without_folder(part))
        if program == "cd":
            return True
        if program == "git":
            arguments = arguments[arguments[:1] == ["--no-pager"] :]
            program, arguments = " ".join(["git", *arguments[:1]]), arguments[1:]
        found = shutil.which(words[0])
        if not found or self._inside(os.path.abspath(found)):
            return False
        if program not in _READING:
            return bool(_ASKS_VERSION.fullmatch(" ".join(words)))
        options = [each for each in arguments if each.startswith("-") and each not in ("-", "--")]
        operands = [each for each in arguments if each not in options and each != "--"]
        if not all(re.fullmatch(_READING[program], each) for each in options):
            return False
        # An option's value may be a file too, and so may anything after `--`.
        if program != "echo" and not all(map(self._is_open, arguments)):
            return False
        match program:
            case "sed":
                return bool(operands and re.fullmatch(r"\d+(,(\d+|\$))?p", operands[0]))
            case "uniq":
                return len(operands) < 2 and "--" not in arguments  # a second one is written
            case "git branch":
                return not operands and self._git_is_tame()
            case "grep" if not any(re.match(r"-\w*r", each) for each in options):
                return True
            case "grep" | "rg":
                takes_value = r"-\w*[egtTmABC]|--(glob|type|color|max-count|context)"
                unsure = any(re.fullmatch(takes_value, each) for each in options)
                return not self._holds_secrets(operands, everywhere=unsure or len(operands) < 2)
            case "diff":
                return not any(os.path.isdir(at) for each in operands for at in self._places(each))
        return words[0] != "git" or self._git_is_tame()

    def _expanded(self, part: Part) -> list[str]:
        """With each pattern followed by all that it may match."""
        words = []
        for position, word in enumerate(part.words):
            words.append(word)
            if position in part.patterns:
                # Where bash and Python match differently, or the search could be long.
                if re.search(r"\[|(^|/)\.[^/]*[*?]", word) or not self._inside(word):
                    return ["?"]
                for folder in self._folders:
                    words += glob.glob(word, root_dir=folder)
        return words

    def _holds_secrets(self, operands: list[str], *, everywhere: bool) -> bool:
        """Whether a search of these could come upon one."""
        found = findings(self._workspace)
        secrets = list(found.secrets)
        for repository in found.repositories:
            settings = read_small(f"{repository}/config")
            if sensitive.without_credentials(settings) != settings:
                secrets.append(repository)
        searched = [at for each in (*operands, *["."] * everywhere) for at in self._places(each)]
        return any(Path(secret).is_relative_to(top) for secret in secrets for top in searched)

    def _git_is_tame(self) -> bool:
        """A repository's own settings can make even `git status` start a program."""
        for folder in self._folders:
            top = find_root(folder)
            between = (each for each in (folder, *folder.parents) if each.is_relative_to(top))
            if not (top / ".git").exists() or any((each / "HEAD").exists() for each in between):
                return False
        around = str(find_root(self._workspace.root) / ".git")
        return not any(
            _GIT_STARTS_PROGRAMS.search(read_small(f"{data}/config"))
            or os.path.exists(f"{data}/hooks/post-index-change")
            for repository in {around, *findings(self._workspace).repositories}
            for data in git_folders(repository)
        )


def without_folder(part: Part) -> Part:
    """`git -C FOLDER add` is `git add`, after a `cd`."""
    if part.words[:2] != ("git", "-C") or len(part.words) < 4:
        return part
    return Part(("git", *part.words[3:]), frozenset(at - 2 for at in part.patterns if at > 2))


def _after(prefix: Words, part: Part) -> Words | None:
    """The rest of its words, if it starts with these."""
    spellings = (part.words, without_folder(part).words)
    return next((each[len(prefix) :] for each in spellings if each[: len(prefix)] == prefix), None)


def _forces(part: Part, beyond_rule: Words) -> bool:
    program, verb, *_ = *without_folder(part).words, ""
    if os.path.basename(program) != "git":
        return False
    if verb == "clean":  # which a setting can make do without --force
        return bool(beyond_rule and _lasting_effects(part))
    own = _FORCING_BY_VERB.get(verb)
    return any(
        _FORCING.fullmatch(each) or (own and re.fullmatch(own, each)) for each in beyond_rule
    )


def _does(what: str, part: Part) -> bool:
    text = " ".join(map(os.path.basename, without_folder(part).words))
    return bool(re.match(rf"(?:\w+=\S* |sudo |python[\d.]* -m )*({what})( |$)", text))


def installs(part: Part) -> bool:
    return _does(_INSTALL, part)


def _lasting_effects(part: Part) -> list[str]:
    return [says for what, says in _FOR_GOOD if _does(what, part)]


def _rule_for(words: Words) -> Words:
    """The first words that say what a command does, or none if those would allow too much."""
    if not words or words[0].startswith("-"):
        return ()

    def then(length: int) -> Words:
        rest = _rule_for(words[length:])
        return (*words[:length], *rest) if rest else ()

    if re.match(r"\w+=", words[0]):
        return then(1)
    name = os.path.basename(words[0])
    pair = " ".join((name, *words[1:2]))
    if name in _NO_RULE or pair in _NO_RULE:
        return ()
    if name in _RUNNERS or pair in _RUNNERS:
        return then(1 if name in _RUNNERS else 2)
    if _INTERPRETER.fullmatch(name):
        if pair.endswith(" -m"):
            return then(2)
        return words[:2] if words[1:] and not words[1].startswith("-") else ()
    if name in _WITH_SUBCOMMANDS:
        length = 3 if pair in _WITH_SUBCOMMANDS and words[1:] else 2
        named = len(words) >= length and not any(each[:1] == "-" for each in words[:length])
        return words[:length] if named else ()
    if name in _CHECKERS:
        return words[:1]
    if words[1:] and re.fullmatch("[a-z][a-z-]*", words[1]):
        return words[:2]
    return words[:1] if words[0].startswith(("./", ".venv/", "node_modules/")) else words


def rules_in(text: str) -> list[str]:
    """The rules in what the user typed: one for each part of it."""
    line = parse(text)
    plain = line and not (line.reads or line.writes)
    return [shlex.join(part.words) for part in line.parts] if line and plain else []


def starts_a_part(rule: str, command: str) -> bool:
    first, line = tuple(shlex.split(rule)), parse(command)
    return line is not None and any(_after(first, part) is not None for part in line.parts)
