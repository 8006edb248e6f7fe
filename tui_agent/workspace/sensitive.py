"""Paths that the file tools ask about: likely secrets, and what would later run unasked."""

import fnmatch
import re


def _any_of(*patterns: str) -> re.Pattern[str]:
    """Each pattern matches the end of a path that has been given a leading slash."""
    return re.compile("|".join(fnmatch.translate(f"*/{each}") for each in patterns), re.IGNORECASE)


_SECRET = _any_of(
    *(".env", ".env.*", "*.env", ".envrc", ".dev.vars", "*.tfvars", "*.tfstate"),
    *("*.pem", "*.key", "*.p12", "*.pfx", "*.jks", "*.keystore", "*.ppk", "*.kdbx"),
    *("id_rsa*", "id_dsa*", "id_ecdsa*", "id_ed25519*", ".ssh/*", ".gnupg/*"),
    *(".netrc", "_netrc", ".npmrc", ".pypirc", ".pgpass", ".git-credentials", ".htpasswd"),
    *(".aws/*", ".kube/config", ".docker/config.json", ".git/config"),
    *("credentials", "credentials.json", "credentials.toml", "service-account*.json"),
    *("secrets.json", "secrets.toml", "secrets.yaml", "secrets.yml"),
)
_NOT_SECRET = _any_of("*.example", "*.sample", "*.template", "*.pub")
_RUNS_UNASKED = _any_of(
    *(".bashrc", ".bash_profile", ".bash_login", ".bash_logout", ".bash_aliases", ".profile"),
    *(".zshrc", ".zshenv", ".zprofile", ".zlogin", ".config/fish/*", ".envrc", ".gitconfig"),
    *(".husky/*", ".githooks/*", ".hooks/*", ".pre-commit-config.yaml", "*lefthook.y*ml"),
    *(".hg/*", ".jj/*", ".svn/*", "mise.toml", ".mise.toml", ".config/autostart/*"),
    *(".vscode/*", ".idea/*", ".zed/*", ".devcontainer/*", ".exrc", ".nvim.lua", ".vimrc"),
    *(".dir-locals.el", ".mcp.json", ".config/systemd/*", ".local/bin/*"),
    *(".venv/*", "venv/*", "site-packages/*", "node_modules/.bin/*", "sitecustomize.py"),
)


def is_secret(path: str) -> bool:
    return bool(_SECRET.match(f"/{path}")) and not _NOT_SECRET.match(f"/{path}")


def runs_unasked(path: str) -> bool:
    return bool(_RUNS_UNASKED.match(f"/{path}"))
