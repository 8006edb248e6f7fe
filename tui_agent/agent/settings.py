"""The user's settings: a TOML file in their config folder, under the environment.

Nothing is ever read from the workspace, so a repository cannot change them.
"""

import dataclasses
import json
import os
import re
import tempfile
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args, get_origin

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import fields, replace

from tui_agent.errors import TuiAgentError
from tui_agent.model.presets import PRESETS
from tui_agent.model.types import Effort, Endpoint, WireProtocol
from tui_agent.workspace.coverage import Budgets
from tui_agent.workspace.paths import config_folder

ApprovalMode = Literal["plan", "ask", "edits", "auto", "all"]
HookEvent = Literal["UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop"]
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


class Hook(Struct, frozen=True, forbid_unknown_fields=True):
    command: Annotated[str, Meta(min_length=1)]
    matcher: str = ""  # a regular expression over tool names; "" and "*" match all
    timeout: Annotated[float, Meta(gt=0, le=3600)] = 60

    def __post_init__(self) -> None:
        try:
            re.compile("" if self.matcher == "*" else self.matcher)
        except re.error as error:
            raise ValueError(f"`matcher` is not a regular expression: {error}") from None


class Profile(Struct, frozen=True, forbid_unknown_fields=True):
    """A model, where it runs, and how it is asked."""

    model: str = ""
    provider: str = ""
    base_url: str = ""
    protocol: WireProtocol | None = None
    api_key: str = ""
    api_key_env: str = ""
    context_window: Annotated[int, Meta(ge=2048)] | None = None
    effort: Effort | None = None
    max_output_tokens: Annotated[int, Meta(ge=16)] | None = None
    extra_body: dict[str, Any] = {}

    def __post_init__(self) -> None:
        if self.provider and self.provider not in PRESETS:
            raise ValueError(f"`provider` {_not_one_of(self.provider, PRESETS)}")
        if self.provider and not (self.base_url or PRESETS[self.provider].base_url):
            raise ValueError(f"`provider` {self.provider} needs a `base_url`")
        if taken := self.extra_body.keys() & {"messages", "input", "stream"}:
            raise ValueError(f"`extra_body` cannot set {min(taken)}")

    def __repr__(self) -> str:
        return f"{type(self).__name__}(model={self.model!r}, ...)"  # never the key

    @property
    def names_server(self) -> bool:
        return bool(self.provider or self.base_url)

    def own_endpoint(self) -> Endpoint:
        """As the file describes it. A key belongs to its endpoint, and goes to no other."""
        preset = PRESETS.get(self.provider or ("" if self.base_url else "openai"))
        url = self.base_url or (preset.base_url if preset else "")
        variable = self.api_key_env
        if not variable and preset and (not preset.base_url or _same(url, preset.base_url)):
            variable = preset.key_variable or ""
        if not self.api_key_env and variable in ("", "OPENAI_API_KEY"):
            variable = "OPENAI_API_KEY" if _same(url, _url_of_openai_key()) else ""
        key = self.api_key or os.environ.get(variable, "")
        return Endpoint(
            url,
            self.model,
            key.strip(),
            self.protocol,
            self.provider or None,
            self.effort,
            self.max_output_tokens,
            self.extra_body,
        )


class Settings(Profile, frozen=True, forbid_unknown_fields=True):
    """Its `Profile` fields describe the model in use."""

    models: dict[str, Profile] = {}
    retry_seconds: tuple[Annotated[float, Meta(ge=0, le=3600)], ...] = (1, 2, 4, 8, 16)
    approve: ApprovalMode = "auto"
    theme: Literal["dark", "light"] = "dark"
    bell: bool = True
    keys: dict[str, str] = {}
    budgets: Budgets = Budgets()
    mcp: dict[str, McpServer] = {}
    hooks: dict[HookEvent, tuple[Hook, ...]] = {}
    # Not in the file. While a profile is in use: that one, and the top-level values it covers.
    _chosen: Profile | None = None
    _covered: Profile | None = None
    _earlier: frozenset[str] = frozenset()  # models that the top-level settings have served

    def endpoint(self) -> Endpoint:
        """Under the environment, unless a profile in use names its own server."""
        own = self.own_endpoint()
        if self._chosen and self._chosen.names_server:
            return own
        url, key = (
            os.environ.get(f"OPENAI_{each}", "").strip() for each in ("BASE_URL", "API_KEY")
        )
        if url and not _same(url, own.base_url):
            own = dataclasses.replace(own, base_url=url, api_key=key, provider=None)
            if self.names_server:  # what suits that server need not suit this one
                return dataclasses.replace(own, protocol=None, extra_body={})
        elif key and _same(own.base_url, _url_of_openai_key()) and not self.api_key_env:
            return dataclasses.replace(own, api_key=key)
        return own

    def with_model(self, name: str) -> Self:
        """Switch to a profile, back to a top-level model, or to another on the same server."""
        top = self._top_level()
        if (profile := self.models.get(name)) is None:
            if self._chosen and name != top.model and name not in self._earlier:
                return replace(self, model=name)
            earlier = (self._earlier | {top.model}) - {name, ""}
            return replace(self.without_profile(), model=name, _earlier=earlier)
        values = _values(profile)
        if not profile.names_server:
            given = {each: value for each, value in values.items() if value}
            has_key = profile.api_key or profile.api_key_env
            values = _values(top) | ({"api_key": "", "api_key_env": ""} if has_key else {}) | given
        values["model"] = profile.model or name
        return replace(self, **values, _chosen=profile, _covered=top)

    def without_profile(self) -> Self:
        return replace(self, **_values(self._top_level()), _chosen=None, _covered=None)

    def named_models(self) -> list[str]:
        """The names that `with_model` knows without asking a server."""
        return [name for name in dict.fromkeys([self._top_level().model, *self.models]) if name]

    def api_keys(self) -> set[str]:
        """Of every model, in use or not: none may reach a command or the transcript."""
        profiles = (self._top_level(), *self.models.values())
        keys = {each.own_endpoint().api_key for each in profiles}
        return (keys | {self.endpoint().api_key}) - {""}

    def _top_level(self) -> Profile:
        return self._covered or Profile(**_values(self))


def _values(profile: Profile) -> dict[str, Any]:
    return {name: getattr(profile, name) for name in Profile.__struct_fields__}


def _url_of_openai_key() -> str:
    return os.environ.get("OPENAI_BASE_URL", "").strip() or PRESETS["openai"].base_url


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


def load_settings(
    *, model: str | None = None, approve: ApprovalMode | None = None, effort: Effort | None = None
) -> Settings:
    """The file, under the environment, under these arguments. `model` may name a profile."""
    try:
        text = _text()
        table = tomllib.loads(text)
    except (OSError, tomllib.TOMLDecodeError) as error:
        raise SettingsError(f"Cannot use {settings_path()}: {error}") from error
    try:
        settings = msgspec.convert(table, Settings)
    except msgspec.ValidationError:
        settings = None
    if settings is None or any(name.startswith("_") for name in table):
        place, cause = _fault(table, Settings, ()) or ((), "it is not valid")
        raise SettingsError(f"Cannot use {settings_path()}, line {_line_of(place, text)}: {cause}")
    usual = os.environ.get("TUI_AGENT_MODEL", "").strip() or settings.model
    if usual and usual not in settings.models:
        settings = settings.with_model(usual)  # for /model to come back to
    if model := model or usual:
        settings = settings.with_model(model)
    return replace(settings, approve=approve or settings.approve, effort=effort or settings.effort)


_Place = tuple[str | int, ...]
_KINDS = {
    "str": "text in quotes",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "array": "a list",
    "object": "a table",
}


def _fault(value: Any, kind: Any, place: _Place) -> tuple[_Place, str] | None:
    """The innermost value that is not of its kind, and why. msgspec's own error leaves out the
    names of tables and the valid choices."""
    name = ".".join(each for each in place if isinstance(each, str))
    options = get_args(kind)
    if type(None) in options:
        return _fault(value, options[0], place)
    inner: dict[Any, Any] = {}
    known: Iterable[str] = ()
    if isinstance(value, dict) and isinstance(kind, type) and issubclass(kind, Struct):
        known = inner = {each.name: each.type for each in fields(kind) if each.name[0] != "_"}
    elif isinstance(value, dict) and get_origin(kind) is dict:
        known, inner = get_args(options[0]), dict.fromkeys(value, options[1])
    elif isinstance(value, list) and get_origin(kind) is tuple:
        inner = dict.fromkeys(range(len(value)), options[0])
    for key in (value if isinstance(value, dict) else inner) if inner else ():
        if known and key not in known:
            where = f"a setting in [{name}]" if name else "a setting"
            return (*place, key), f"{where} {_not_one_of(key, known)}"
        if found := _fault(value[key], inner[key], (*place, key)):
            return found
    try:
        msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        if get_origin(kind) is Literal:
            return place, f"`{name}` {_not_one_of(value, options)}"
        cause = re.sub(r"`(\w+)`", lambda word: _KINDS.get(word[1], word[0]), str(error))
        if (subject := re.match(r"`(\w+)`", cause)) and subject[1] in value:
            place = (*place, subject[1])
        return place, f"`{name}`: {cause[0].lower()}{cause[1:]}" if name else cause
    return None


def _not_one_of(value: object, choices: Iterable[str]) -> str:
    import difflib

    nearest = difflib.get_close_matches(str(value).lower(), list(choices), 1)
    guess = f" Did you mean {nearest[0]}?" if nearest else ""
    return f"cannot be {value!r}.{guess} The choices are {', '.join(choices)}."


def _line_of(place: _Place, text: str) -> int:
    """tomllib keeps no positions, so find the shortest start of the file that holds `place`."""
    lines = text.split("\n")
    without = 0
    for count in range(1, len(lines) + 1):
        try:
            found: Any = tomllib.loads("\n".join(lines[:count]) + "\n")
            for key in place:
                found = found[key]
            break
        except tomllib.TOMLDecodeError:
            pass  # in the middle of a value
        except LookupError:
            without = count
    return without + 1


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
