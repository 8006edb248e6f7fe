"""The user's settings: a TOML file in their config folder, under the environment.

Nothing is ever read from the workspace, so a repository cannot change them.
"""

import dataclasses
import json
import os
import tempfile
import tomllib
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from tui_agent.errors import TuiAgentError
from tui_agent.model.presets import PRESETS
from tui_agent.model.types import Endpoint, WireProtocol
from tui_agent.workspace.coverage import Budgets
from tui_agent.workspace.paths import config_folder

ApprovalMode = Literal["ask", "edits", "all"]
HOW_TO_SET_A_MODEL = (
    "No model is set. Run tui-agent and use /setup, or set TUI_AGENT_MODEL, "
    "with OPENAI_API_KEY and, for any server but OpenAI's, OPENAI_BASE_URL."
)


class SettingsError(TuiAgentError):
    pass


class McpServer(Struct, frozen=True, forbid_unknown_fields=True):
    command: tuple[str, ...] = ()
    env: dict[str, str] = {}
    url: str = ""
    headers: dict[str, str] = {}

    def __post_init__(self) -> None:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either `command` or `url`")


class Settings(Struct, frozen=True, forbid_unknown_fields=True):
    model: str = ""
    provider: str = ""
    base_url: str = ""
    protocol: WireProtocol | None = None
    api_key: str = ""
    api_key_env: str = ""
    context_window: Annotated[int, Meta(ge=2048)] | None = None
    retry_seconds: tuple[Annotated[float, Meta(ge=0, le=3600)], ...] = (1, 2, 4, 8, 16)
    approve: ApprovalMode = "edits"
    theme: Literal["dark", "light"] = "dark"
    bell: bool = True
    keys: dict[str, str] = {}
    budgets: Budgets = Budgets()
    mcp: dict[str, McpServer] = {}

    def __post_init__(self) -> None:
        if self.provider and self.provider not in PRESETS:
            raise ValueError(f"`provider` must be one of {', '.join(PRESETS)}")
        if self.provider and not (self.base_url or PRESETS[self.provider].base_url):
            raise ValueError(f"the provider {self.provider} needs `base_url`")

    def __repr__(self) -> str:
        return f"Settings(model={self.model!r}, ...)"  # never the key

    def own_endpoint(self) -> Endpoint:
        """As the file describes it. A key belongs to its endpoint, and goes to no other."""
        preset = PRESETS.get(self.provider or ("" if self.base_url else "openai"))
        url = self.base_url or (preset.base_url if preset else "")
        variable = self.api_key_env
        if not variable and preset and (not preset.base_url or _same(url, preset.base_url)):
            variable = preset.key_variable or ""
        if not variable and _same(url, PRESETS["openai"].base_url):
            variable = "OPENAI_API_KEY"
        key = self.api_key or os.environ.get(variable, "")
        return Endpoint(url, self.model, key.strip(), self.protocol, self.provider or None)

    def endpoint(self) -> Endpoint:
        """The same, under the environment."""
        own = self.own_endpoint()
        url, key = (
            os.environ.get(f"OPENAI_{each}", "").strip() for each in ("BASE_URL", "API_KEY")
        )
        if url and not _same(url, own.base_url):
            return Endpoint(
                url, self.model, key, None if self.base_url or self.provider else self.protocol
            )
        is_its_key = url or _same(own.base_url, PRESETS["openai"].base_url)
        return (
            dataclasses.replace(own, api_key=key)
            if key and is_its_key and not self.api_key_env
            else own
        )


def _same(one: str, other: str) -> bool:
    return one.rstrip("/") == other.rstrip("/")


def settings_path() -> Path:
    return config_folder() / "config.toml"


def _text() -> str:
    try:
        data = settings_path().read_bytes()
    except FileNotFoundError:
        return ""
    try:
        return data.decode(json.detect_encoding(data))  # any form of Unicode, with no slow import
    except UnicodeError:
        from tui_agent.text.decoding import decode

        return decode(data)


def load_settings(*, model: str | None = None, approve: ApprovalMode | None = None) -> Settings:
    """The file, under the environment, under these arguments."""
    try:
        settings = msgspec.convert(tomllib.loads(_text()), Settings)
    except (OSError, tomllib.TOMLDecodeError, msgspec.ValidationError) as error:
        raise SettingsError(f"Cannot use {settings_path()}: {error}") from error
    model = model or os.environ.get("TUI_AGENT_MODEL", "").strip() or settings.model
    return msgspec.structs.replace(settings, model=model, approve=approve or settings.approve)


def save_settings(**values: str) -> None:
    """Change some top-level values and keep the rest, comments included. "" removes one."""
    import tomlkit

    path = settings_path().resolve()
    try:
        document = tomlkit.parse(_text())
        for name, value in values.items():
            if value:
                document[name] = value
            else:
                document.pop(name, None)
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # A temporary file is readable by the user only, as one that may hold a key must be.
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
            file.write(tomlkit.dumps(document).encode())
        os.replace(file.name, path)
    except (OSError, ValueError) as error:
        raise SettingsError(f"Cannot save {path}: {error}") from error
