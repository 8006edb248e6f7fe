"""What is known about each provider and family of models.

Whatever a general rule can handle is not here.
"""

import re
from dataclasses import dataclass
from typing import Literal
from urllib.parse import urlsplit

from tui_agent.model.types import Endpoint, Json, WireProtocol


@dataclass(frozen=True, slots=True)
class Preset:
    title: str
    base_url: str  # empty: the user must give it
    key_variable: str | None  # None: a local server, recognised by its port
    domains: tuple[str, ...] = ()  # recognised besides the host of `base_url`
    protocol: WireProtocol = "chat"
    context_window: int | None = None  # a safe guess, for when nothing else says
    max_output_tokens: int | None = None  # where the server's own default is too low
    priced_as: str = ""  # its id in the price table
    # Whose additions to the protocols and the model list it has.
    dialect: Literal["openai", "openrouter", "ollama", "lmstudio"] | None = None
    call_id_pattern: str | None = None  # other ids in the history are rewritten
    needs_reasoning_content: bool = False  # on every assistant message
    unsigned_call_extra: Json | None = None  # `extra_content` for calls that another model made
    refuses_stream_options: bool = False
    refuses_user_after_tool: bool = False
    hides_cut_off: bool = False  # may report a call cut by the output limit as finished


ANTHROPIC_CALL_ID = r"[A-Za-z0-9_-]+"
_OPENAI_CALL_ID = r"[A-Za-z0-9_-]{1,40}"

PRESETS: dict[str, Preset] = {
    "openai": Preset(
        "OpenAI",
        "https://api.openai.com/v1",
        "OPENAI_API_KEY",
        protocol="responses",
        priced_as="openai",
        dialect="openai",
        context_window=128_000,
        call_id_pattern=_OPENAI_CALL_ID,
    ),
    "azure": Preset(
        "Azure OpenAI",
        "",
        "AZURE_OPENAI_API_KEY",
        domains=("openai.azure.com", "services.ai.azure.com", "cognitiveservices.azure.com"),
        protocol="responses",
        priced_as="azure",
        dialect="openai",
        context_window=128_000,
        call_id_pattern=_OPENAI_CALL_ID,
    ),
    "openrouter": Preset(
        "OpenRouter",
        "https://openrouter.ai/api/v1",
        "OPENROUTER_API_KEY",
        priced_as="openrouter",
        dialect="openrouter",
    ),
    "anthropic": Preset(
        "Anthropic",
        "https://api.anthropic.com/v1",
        "ANTHROPIC_API_KEY",
        context_window=200_000,
        protocol="anthropic",
        priced_as="anthropic",
        call_id_pattern=ANTHROPIC_CALL_ID,
    ),
    "gemini": Preset(
        "Google Gemini",
        "https://generativelanguage.googleapis.com/v1beta/openai",
        "GEMINI_API_KEY",
        priced_as="google",
        context_window=1_000_000,
        unsigned_call_extra={"google": {"thought_signature": "skip_thought_signature_validator"}},
    ),
    "deepseek": Preset(
        "DeepSeek",
        "https://api.deepseek.com/v1",
        "DEEPSEEK_API_KEY",
        priced_as="deepseek",
        context_window=128_000,
        needs_reasoning_content=True,
    ),
    "kimi": Preset(
        "Kimi",
        "https://api.moonshot.ai/v1",
        "MOONSHOT_API_KEY",
        priced_as="moonshotai",
        domains=("api.moonshot.cn", "api.kimi.com"),
        context_window=128_000,
        needs_reasoning_content=True,
    ),
    "mistral": Preset(
        "Mistral",
        "https://api.mistral.ai/v1",
        "MISTRAL_API_KEY",
        priced_as="mistral",
        domains=("mistral.ai",),
        max_output_tokens=16_384,
        call_id_pattern=r"[A-Za-z0-9]{9}",
        refuses_stream_options=True,
        refuses_user_after_tool=True,
    ),
    "ollama": Preset(
        "Ollama", "http://localhost:11434/v1", None, context_window=4096, dialect="ollama"
    ),
    "ollama-cloud": Preset(
        "Ollama Cloud", "https://ollama.com/v1", "OLLAMA_API_KEY", dialect="ollama"
    ),
    "vllm": Preset("vLLM", "http://localhost:8000/v1", None, hides_cut_off=True),
    "llamacpp": Preset("llama.cpp", "http://localhost:8080/v1", None, hides_cut_off=True),
    "lmstudio": Preset("LM Studio", "http://localhost:1234/v1", None, dialect="lmstudio"),
}

GENERIC = Preset("OpenAI-compatible server", "", None)


def preset_for(endpoint: Endpoint) -> Preset:
    """The preset the endpoint names, else the one its URL points to, else `GENERIC`."""
    if endpoint.provider in PRESETS:
        return PRESETS[endpoint.provider]
    try:
        url = urlsplit(endpoint.base_url)
        host, port = url.hostname or "", url.port
    except ValueError:
        return GENERIC
    return next((preset for preset in PRESETS.values() if _serves(preset, host, port)), GENERIC)


def _serves(preset: Preset, host: str, port: int | None) -> bool:
    usual = urlsplit(preset.base_url)
    if preset.key_variable is None:
        return port == usual.port
    domains = filter(None, (usual.hostname, *preset.domains))
    return any(host == domain or host.endswith(f".{domain}") for domain in domains)


def claude_version(model: str) -> tuple[int, int] | None:
    """None for other models. A Claude whose name gives no version counts as a new one."""
    if "claude" not in model.lower():
        return None
    found = re.search(r"claude-(?:[a-z]+-)?(\d)(?:[-.](\d\d?))?(?!\d)", model.lower())
    return (int(found[1]), int(found[2] or 0)) if found else (99, 0)


def cannot_reason(model: str) -> bool:
    return bool(re.match(r"(chat)?gpt-[34]", model))


def reasons_only_if_asked(model: str) -> bool:
    """From GPT-5.1 on, the default effort can be none. The chat and pro models fix their own."""
    return bool(re.search(r"(^|/)gpt-(5\.\d|[6-9])(?!.*-(chat|pro))", model))
