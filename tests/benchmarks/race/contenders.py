"""Who races: how each is installed, configured, launched and driven.

Settings are the defaults, except that telemetry, update checks and catalogue fetches are off,
the model is the local server, and tools run without asking.
"""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from tests.benchmarks.race.fixtures import TARGET
from tests.benchmarks.race.model_server import MODEL, Json, Reply, ToolCall

PEERS = Path(os.environ.get("RACE_PEERS") or Path.home() / ".cache/tui-race-peers").resolve()
CONTEXT = 1_000_000
# What the peers need besides the system's own programs.
NEEDS = ("node", "rg", "fd")
_FOLDERS = dict.fromkeys(os.path.dirname(at) for at in map(shutil.which, NEEDS) if at)
SEARCH_PATH = os.pathsep.join([*_FOLDERS, os.defpath])


@dataclass(frozen=True)
class Setup:
    env: dict[str, str] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)  # relative to the scratch home


@dataclass(frozen=True)
class Contender:
    install: str  # a shell command, run in RACE_PEERS
    program: Path
    args: Sequence[str]
    setup: Callable[[str, Path, Path], Setup]  # server URL, home, workspace
    edit: Callable[[str, str, str], Reply]  # path, old line, new line
    read: Callable[[str], Reply] | None = None
    shell: Callable[[str], Reply] | None = None  # None: no tool loop, edits come as text
    undo: Sequence[str] = ()  # sent with pauses; the clock starts at the last one
    is_conversation: Callable[[Json], bool] = lambda body: bool(body.get("tools"))
    types_while_streaming: bool = True


def _call(tool: str, **arguments: object) -> Reply:
    return Reply(call=ToolCall(tool, arguments))


def _pip(folder: str, requirement: str) -> str:
    install = f"uv pip install --compile-bytecode -p {folder} {requirement}"
    return f"uv venv --clear -p 3.12 {folder} && {install}"


def _tui_agent(url: str, home: Path, workspace: Path) -> Setup:
    env = {"OPENAI_BASE_URL": url, "TUI_AGENT_MODEL": MODEL}
    return Setup({**env, "TUI_AGENT_HOME": str(home / "tui-agent")})


def _opencode(url: str, home: Path, workspace: Path) -> Setup:
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": url, "apiKey": "race"},
        "models": {MODEL: {"limit": {"context": CONTEXT, "output": 32_000}}},
    }
    config = {
        "provider": {"race": provider},
        "enabled_providers": ["race"],
        "model": f"race/{MODEL}",
        "autoupdate": False,
        "share": "disabled",
        "permission": "allow",
    }
    off = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")
    env = {f"OPENCODE_DISABLE_{name}": "1" for name in off}
    env |= {"OPENCODE_PURE": "1", "npm_config_offline": "true"}
    # opencode downloads its plugin kit until a lock file lists it. No plugin is used here.
    lock = {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}
    files = {
        ".config/opencode/opencode.json": json.dumps(config),
        ".config/opencode/package-lock.json": json.dumps(lock),
        ".config/opencode/node_modules/.keep": "",
    }
    return Setup(env, files)


def _codex(url: str, home: Path, workspace: Path) -> Setup:
    config = f"""
model = "{MODEL}"
model_provider = "race"
model_context_window = {CONTEXT}
approval_policy = "never"
sandbox_mode = "danger-full-access"
check_for_update_on_startup = false
web_search = "disabled"
analytics.enabled = false
feedback.enabled = false
[features]
apps = false
plugins = false
remote_plugin = false
daemon_updates = false
api_key_model_discovery = false
[model_providers.race]
name = "race"
base_url = "{url}"
env_key = "OPENAI_API_KEY"
wire_api = "responses"
[projects."{workspace}"]
trust_level = "trusted"
"""
    return Setup(files={".codex/config.toml": config})


def _codex_edit(path: str, old: str, new: str) -> Reply:
    patch = f"*** Begin Patch\n*** Update File: {path}\n@@\n-{old}\n+{new}\n*** End Patch"
    return _call("exec_command", cmd=f"apply_patch <<'EOF'\n{patch}\nEOF")


def _claude_state(path: Path, workspace: Path) -> Json:
    """What earlier launches saved, as if they had quit rather than been killed.

    A stale lock delays the next start by seconds, and killed starts count against full screen.
    """
    shutil.rmtree(f"{path}.lock", ignore_errors=True)
    saved = json.loads(path.read_text()) if path.exists() else {}
    state = {key: value for key, value in saved.items() if not key.startswith("fullscreenBoot")}
    state.setdefault("projects", {}).setdefault(str(workspace), {})["hasTrustDialogAccepted"] = True
    return state | {"hasCompletedOnboarding": True}


def _claude(url: str, home: Path, workspace: Path, sandbox: bool = False) -> Setup:
    allowed = ["Read", "Edit"] if sandbox else ["Read", "Edit", "Bash"]
    settings = {
        "permissions": {"defaultMode": "acceptEdits", "allow": allowed},
        "sandbox": {"enabled": sandbox, "autoAllowBashIfSandboxed": True},
    }
    env = {
        "ANTHROPIC_BASE_URL": url.removesuffix("/v1"),
        "ANTHROPIC_AUTH_TOKEN": "race",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL": "1",
    }
    state = _claude_state(home / ".claude.json", workspace)
    files = {".claude/settings.json": json.dumps(settings), ".claude.json": json.dumps(state)}
    return Setup(env, files)


def _pi(url: str, home: Path, workspace: Path) -> Setup:
    provider = {"baseUrl": url, "api": "openai-completions", "apiKey": "race"}
    models = [{"id": MODEL, "contextWindow": CONTEXT, "maxTokens": 32_000}]
    files = {
        ".pi/agent/models.json": json.dumps({"providers": {"race": provider | {"models": models}}}),
        ".pi/agent/settings.json": json.dumps({"enableInstallTelemetry": False}),
    }
    return Setup({"PI_OFFLINE": "1", "PI_SKIP_VERSION_CHECK": "1", "PI_TELEMETRY": "0"}, files)


def _vibe(url: str, home: Path, workspace: Path) -> Setup:
    config = f"""
active_model = "race"
enable_telemetry = false
enable_update_checks = false
enable_auto_update = false
enable_connectors = false
experiments.enable = false
[[providers]]
name = "race"
api_base = "{url}"
api_key_env_var = "OPENAI_API_KEY"
[[models]]
name = "{MODEL}"
provider = "race"
alias = "race"
auto_compact_threshold = {CONTEXT}
"""
    return Setup(files={".vibe/config.toml": config})


def _vibe_version(folder: str, version: str) -> Contender:
    return Contender(
        install=_pip(folder, f"mistral-vibe=={version}"),
        program=PEERS / folder / "bin/vibe",
        args=["--trust", "--auto-approve"],
        setup=_vibe,
        read=lambda path: _call("read_file", path=path),
        edit=lambda path, old, new: _call("edit", file_path=path, old_string=old, new_string=new),
        shell=lambda command: _call("bash", command=command),
        undo=["/rewind", "\r", "\r", "\r"],  # the last turn, with files, in this conversation
    )


def _aider(url: str, home: Path, workspace: Path) -> Setup:
    info = {"max_input_tokens": CONTEXT, "litellm_provider": "openai", "mode": "chat"}
    known = {f"openai/{name}": info for name in (MODEL, "side")}
    env = {"OPENAI_API_BASE": url, "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    return Setup(env, {".aider.model.metadata.json": json.dumps(known)})


def _aider_edit(path: str, old: str, new: str) -> Reply:
    block = f"<<<<<<< SEARCH\n{old}\n=======\n{new}\n>>>>>>> REPLACE"
    return Reply([f"{Path(path).name}\n```\n{block}\n```\n\n"])


CONTENDERS = {
    "tui-agent": Contender(
        install="",
        program=Path(os.environ.get("RACE_TUI_AGENT") or shutil.which("tui-agent") or "tui-agent"),
        args=["--approve", "all"],
        setup=_tui_agent,
        read=lambda path: _call("read", path=path),
        edit=lambda path, old, new: _call("edit", path=path, old_string=old, new_string=new),
        shell=lambda command: _call("shell", command=command),
        undo=["/undo", "\r"],
    ),
    "opencode": Contender(
        install="npm install --prefix opencode opencode-ai@1.19.5",
        program=PEERS / "opencode/node_modules/.bin/opencode",
        args=[],
        setup=_opencode,
        read=lambda path: _call("read", filePath=path),
        edit=lambda path, old, new: _call("edit", filePath=path, oldString=old, newString=new),
        shell=lambda command: _call("bash", command=command),
        undo=["/undo", "\r"],
    ),
    "codex": Contender(
        install="npm install --prefix codex @openai/codex@0.177.4",
        program=PEERS / "codex/node_modules/.bin/codex",
        args=["--no-daemon"],
        setup=_codex,
        edit=_codex_edit,
        shell=lambda command: _call("exec_command", cmd=command),
    ),
    "claude": Contender(
        install="npm install --prefix claude @anthropic-ai/claude-code@2.1.358",
        program=PEERS / "claude/node_modules/.bin/claude",
        args=[],
        setup=_claude,
        read=lambda path: _call("Read", file_path=path),
        edit=lambda path, old, new: _call("Edit", file_path=path, old_string=old, new_string=new),
        shell=lambda command: _call("Bash", command=command),
        undo=["/rewind", "\r", "\x1b[A", "\r", "\r"],  # the last turn, code and conversation
    ),
    "pi": Contender(
        install="npm install --prefix pi-latest @earendil-works/pi-coding-agent@1.11.0",
        program=PEERS / "pi-latest/node_modules/.bin/pi",
        args=["--provider", "race", "--model", MODEL],
        setup=_pi,
        read=lambda path: _call("read", path=path),
        edit=lambda path, old, new: _call(
            "edit", path=path, edits=[{"oldText": old, "newText": new}]
        ),
        shell=lambda command: _call("bash", command=command),
    ),
    "vibe2": _vibe_version("vibe2", "2.26.1"),  # the last release with the Textual interface
    "vibe3": _vibe_version("vibe", "3.0.2"),
    "aider": Contender(
        install=_pip("aider", "aider-chat==0.86.2"),
        program=PEERS / "aider/bin/aider",
        args=[
            *("--model", f"openai/{MODEL}", "--weak-model", "openai/side", "--edit-format", "diff"),
            *("--no-analytics", "--no-check-update", "--no-show-release-notes"),
            *("--no-show-model-warnings", "--no-gitignore", "--no-detect-urls", TARGET),
        ],
        setup=_aider,
        edit=_aider_edit,
        undo=["/undo", "\r"],
        is_conversation=lambda body: body["model"] == MODEL,
        types_while_streaming=False,
    ),
}

# Those with a command sandbox of their own, set to use it and still ask nothing.
SANDBOXED = {
    "tui-agent": replace(CONTENDERS["tui-agent"], args=["--approve", "auto"]),
    "codex": replace(CONTENDERS["codex"], args=["--no-daemon", "--sandbox", "workspace-write"]),
    "claude": replace(CONTENDERS["claude"], setup=partial(_claude, sandbox=True)),
}
