"""What is judged by its name: likely secrets, and what would later run unasked."""

import fnmatch
import functools
import os
import re
from collections.abc import Iterable
from pathlib import Path

from tui_agent.workspace.paths import ancestors, parent


class _Names:
    """Patterns for the last part of a path, or for its last two."""

    def __init__(self, *patterns: str) -> None:
        self._one, self._two = (
            re.compile(
                "|".join(fnmatch.translate(each) for each in patterns if each.count("/") == slashes)
                or "(?!)",
                re.IGNORECASE,
            )
            for slashes in (0, 1)
        )

    def match(self, path: str) -> bool:
        parts = path.rsplit("/", 2)
        return bool(self._one.match(parts[-1]) or self._two.match("/".join(parts[-2:])))


class _NamesOrCopies(_Names):
    """Also as an editor, a merge or a file manager names its copy of such a file."""

    _COPY = re.compile(
        r"(?i)(?:~|\.~\d+~|___jb_\w+___|[._-](?:bak|backup|old|orig|save|tmp)|[ _-]+copy(?: \d+)?)$"
        r"|(?<![^/])(?:#(?P<autosaved>[^/]+)#|\.(?P<swapped>[^/]+)\.(?:sw[a-p]|un~))$"
    )

    def match(self, path: str) -> bool:
        if super().match(path):
            return True
        copy = self._COPY.search(path, path.rfind("/") + 1)
        if copy is None:
            return False
        return super().match(path[: copy.start()] + (copy["autosaved"] or copy["swapped"] or ""))


SECRET_FILES = _NamesOrCopies(
    *(".env", ".env.*", "*.env", ".envrc", ".dev.vars", "*.tfvars", "*.tfstate"),
    *("*.pem", "*.key", "*.p12", "*.pfx", "*.jks", "*.keystore", "*.ppk", "*.kdbx"),
    *("id_rsa*", "id_dsa*", "id_ecdsa*", "id_ed25519*", "*.tfstate.backup", ".vault-token"),
    "krb5cc_*",
    *(".netrc", "_netrc", ".npmrc", ".pypirc", ".pgpass", ".git-credentials", ".htpasswd"),
    *(".kube/config", ".docker/config.json", ".git/config"),
    *("credentials", "credentials.json", "credentials.toml", "service-account*.json"),
    *("secrets.json", "secrets.toml", "secrets.yaml", "secrets.yml"),
)
SECRET_FOLDERS = _Names(".ssh", ".gnupg", ".aws")
# Projects commit these on purpose, as defaults or for tests.
OFTEN_COMMITTED = _Names(
    *(".env", ".env.*", "*.env", "*.pem", "*.key", "*.p12", "*.pfx", "*.jks", "*.keystore", "id_*")
)
_NOT_SECRET = _Names("*.example", "*.sample", "*.template", "*.pub")
STARTUP_FILES = _Names(
    *(".bashrc", ".bash_profile", ".bash_login", ".bash_logout", ".bash_aliases", ".profile"),
    *(".zshrc", ".zshenv", ".zprofile", ".zlogin", ".envrc", ".gitconfig", ".git"),
    *(".pre-commit-config.yaml", "*lefthook.y*ml", "mise.toml", ".mise.toml", "sitecustomize.py"),
    *(".exrc", ".nvim.lua", ".vimrc", ".dir-locals.el", ".mcp.json", ".cursor/mcp.json"),
    *(".claude/settings*.json", ".codex/config.toml", ".gemini/settings.json"),
)
STARTUP_FOLDERS = _Names(
    *(".git", ".hg", ".jj", ".svn", ".husky", ".githooks", ".hooks"),
    *(".config/fish", ".config/autostart", ".config/systemd", ".local/bin"),
    *(".vscode", ".idea", ".zed", ".devcontainer"),
    *(".venv", "venv", "site-packages", "node_modules/.bin"),
)

# From the home folder. Each stands for all under it.
HOME_CREDENTIALS = (
    *(".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".oci", ".password-store", ".pki"),
    *(".claude", ".claude.json", ".codex", ".gemini", ".terraform.d", ".pulumi", ".fly"),
    *(".my.cnf", ".s3cfg", ".boto", ".Xauthority", ".m2/settings-security.xml"),
    *(".config/gcloud", ".config/gh", ".config/glab-cli", ".config/hub", ".config/github-copilot"),
    *(".config/op", ".config/doctl", ".config/rclone", ".config/sops", ".config/containers"),
    *(".cache/huggingface/token", ".cache/huggingface/stored_tokens", ".local/share/keyrings"),
    *(".local/share/kwalletd", ".local/share/uv/credentials", ".local/share/opencode"),
    *(".mozilla", ".thunderbird", ".config/google-chrome", ".config/chromium", ".var/app"),
    *(".config/BraveSoftware", ".config/microsoft-edge", ".config/Slack", ".config/Code"),
    *("snap/firefox", "snap/chromium", ".local/share/fish/fish_history", ".local/share/atuin"),
    *("Library/Keychains", "Library/Cookies", "Library/Mail", "Library/Messages"),
    *("Library/Application Support/Google", "Library/Application Support/Firefox"),
)
HOME_SHARED = (".claude/skills",)  # within those, and meant for any agent
# Beside the likely secrets, in the home folder and in each tool's own folder there.
HOME_SECRET_FILES = _Names(
    *(".*_history", "token", "tokens.json", "auth.json", "auth.toml", "*credentials*", ".secrets")
)
# Tools need these, and a line of them may hold a password or a token.
HOME_SETTINGS = (
    *(".npmrc", ".yarnrc", ".yarnrc.yml", ".gitconfig", ".config/git/config", ".condarc"),
    *(".pip/pip.conf", ".config/pip/pip.conf", ".config/uv/uv.toml", ".cargo/config.toml"),
    *(".gradle/gradle.properties", ".m2/settings.xml", ".bundle/config", ".config/go/env"),
    *(".bashrc", ".bash_profile", ".profile", ".zshrc", ".zshenv", ".zprofile"),
    ".config/fish/config.fish",
)
SYSTEM_CREDENTIALS = (
    *("/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/ssl/private"),
    *(f"/etc/ssh/ssh_host_{kind}_key" for kind in ("rsa", "ecdsa", "ed25519")),
)

_SECRET_NAME = re.compile(
    r"(?:secret|token|passw(?:or)?d|passphrase|credential|(?:api|access|private)_?key)s?(?![a-z])"
    r"|(?<![a-z])(?:key|pass|pat|auth|authorization|cookie|dsn|webhook|extraheader)(?![a-z])"
    r"|_pwd(?![a-z])|^(?:op|bw)_session",
    re.IGNORECASE,
)
_TOKEN = re.compile(
    r"\b(gh[pousr]_|github_pat_|glpat-|sk-|[sr]k_live_|xox[abp]-|AKIA|hf_)[\w-]{16,}"
)
_RANDOM = re.compile(r"(?<![A-Za-z\d])(?=[A-Za-z]*\d)[A-Za-z\d]{16}")
_URL_LOGIN = re.compile(r"(?<=://)([^/\s'\":]*:[^/\s'\"]+|[\w-]{20,})@")  # not a bare user name
_SETTING_NAME = re.compile(r"""([\w.-]{1,100})["']?[ \t]*(?:=|:(?![/_])|>)""")
_SETTING = re.compile(rf"{_SETTING_NAME.pattern}[ \t]*(\S.*)")
_VALUE = re.compile(r""""((?:[^"\\]|\\.)*)"|'([^']*)'|(.*?)(?:\s+#.*|,)?\s*$""")
_ORDINARY_VALUE = re.compile(
    r"development|production|postgres|false|password|secret|changeme|example"
    r"|(https?://)?(localhost|127\.0\.0\.1)(:\d+)?/?"
)


def is_secret(path: str) -> bool:
    found = SECRET_FILES.match(path) or _is_secret_folder(parent(path))
    return found and not _NOT_SECRET.match(path)


@functools.lru_cache(maxsize=256)  # a search asks about each of its files
def _is_secret_folder(folder: str) -> bool:
    return any(map(SECRET_FOLDERS.match, (folder, *ancestors(folder))))


def is_private(real: Path) -> bool:
    """Whether a path outside the workspace is a likely secret, or somebody's credentials."""
    path = real.as_posix().casefold()  # as macOS and Windows do
    of_tools, places, shared = _private_places(os.path.expanduser("~"))
    return (
        is_secret(path)
        or (f"{path}/".startswith(places) and not f"{path}/".startswith(shared))
        or (path.startswith(of_tools) and HOME_SECRET_FILES.match(path))
    )


@functools.cache
def _private_places(home: str) -> tuple[str, tuple[str, ...], tuple[str, ...]]:
    real = Path(home).resolve()
    named = [real / name for name in (*HOME_CREDENTIALS, *HOME_SETTINGS)]
    places = [each.as_posix() for path in named for each in (path, Path(os.path.realpath(path)))]
    places += (*SYSTEM_CREDENTIALS, "/proc", "/run", "/private/var/run")  # environments, tokens
    shared = [Path(os.path.realpath(real / name)).as_posix() for name in HOME_SHARED]
    shared.append("/run/media")  # removable disks
    return f"{real.as_posix()}/.".casefold(), _prefixes(places), _prefixes(shared)


def _prefixes(folders: Iterable[str]) -> tuple[str, ...]:
    return tuple({f"{each}/".casefold() for each in folders})


def runs_unasked(path: str) -> bool:
    return STARTUP_FILES.match(path) or any(map(STARTUP_FOLDERS.match, ancestors(path)))


def planted(paths: Iterable[str]) -> str:
    """What to tell the user of the paths that a command wrote with no question, or ""."""
    found = set()
    for path in paths:
        folders = [each for each in (path, *ancestors(path)) if STARTUP_FOLDERS.match(each)]
        if folders or STARTUP_FILES.match(path):
            found.add(folders[-1] if folders else path)
    if not found:
        return ""
    names = ", ".join(sorted(found)[:5]) + (" and more" if len(found) > 5 else "")
    return f"A command created {names}, which your shell, editor or git may run without asking."


@functools.lru_cache(maxsize=512)  # each command asks about the whole environment
def is_credential(name: str, value: str) -> bool:
    """Whether a variable or a setting looks like one."""
    return bool(_SECRET_NAME.search(name) or _TOKEN.match(value) or "PRIVATE KEY-" in value)


def without_logins(text: str) -> str:
    """With the user and password taken out of each URL."""
    return _URL_LOGIN.sub("", text)


def without_credentials(settings: str) -> str:
    """A settings file, less the lines that hold a password or a token."""
    return "".join(
        line
        for line in without_logins(settings).splitlines(keepends=True)
        if not (_TOKEN.search(line) or any(map(_SECRET_NAME.search, _SETTING_NAME.findall(line))))
    )


def secret_values(text: str, *, every: bool) -> set[str]:
    """What to mask of a secret file: `every` value, or only those that look like credentials."""
    values = {login.rpartition(":")[2] for login in _URL_LOGIN.findall(text)}
    for line in map(str.strip, text.removeprefix("\ufeff").splitlines()):
        if re.fullmatch(r"[\w+/.-]{16,}=*[\"']?", line):  # a bare token, or a line of a key
            values.add(line.rstrip("\"'"))
        elif settings := _SETTING.findall(line):
            # Quoted pairs too, as JSON may have them all on one line.
            for name, rest in (*settings, *re.findall(r'"([^"]+)"\s*:\s*("[^"]*")', line)):
                value = "".join(_VALUE.findall(rest)[0])
                if is_credential(name, value) or (every and len(value) >= 8):
                    values.update((value, *value.split("\\n")))
        elif every and len(line) >= 8 and not line.startswith(("#", "-----", "[")):
            values.add(line)
    # Masking a short or common word would garble the output, and so give the word away.
    return {value for value in values if len(value) >= 5 and not _ORDINARY_VALUE.fullmatch(value)}


def likely_credentials(text: str) -> set[str]:
    """What to mask of a file that is mostly settings: credentials, and whatever looks random."""
    random = (each for each in secret_values(text, every=True) if _RANDOM.search(each))
    return {*secret_values(text, every=False), *random}
