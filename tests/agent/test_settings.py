import pytest

from tui_agent.agent.settings import Settings, SettingsError, load_settings, save_settings
from tui_agent.model.types import Endpoint

LOCAL, OTHER = "http://127.0.0.1:1/v1", "http://127.0.0.1:2/v1"
OPENAI, ANTHROPIC = "https://api.openai.com/v1", "https://api.anthropic.com/v1"


@pytest.mark.parametrize(
    ("file", "env_url", "url", "key"),
    [
        ({}, "", OPENAI, "openai-key"),
        ({}, LOCAL, LOCAL, "openai-key"),
        ({"base_url": LOCAL}, "", LOCAL, ""),
        ({"base_url": LOCAL, "provider": "openai"}, "", LOCAL, ""),
        ({"base_url": LOCAL, "provider": "mistral"}, "", LOCAL, ""),
        ({"base_url": LOCAL, "api_key_env": "OPENAI_API_KEY"}, "", LOCAL, "openai-key"),
        ({"base_url": LOCAL, "api_key": "own"}, "", LOCAL, "own"),
        ({"base_url": LOCAL, "api_key": "own"}, OTHER, OTHER, "openai-key"),
        ({"provider": "mistral"}, "", "https://api.mistral.ai/v1", "mistral-key"),
        ({"provider": "deepseek"}, "", "https://api.deepseek.com/v1", ""),
    ],
)
def test_a_key_goes_only_to_its_own_endpoint(monkeypatch, file, env_url, url, key):
    monkeypatch.setenv("OPENAI_API_KEY", "openai-key")
    monkeypatch.setenv("MISTRAL_API_KEY", "mistral-key")
    monkeypatch.delenv("DEEPSEEK_API_KEY", raising=False)
    monkeypatch.setenv("OPENAI_BASE_URL", env_url)
    endpoint = Settings(**file).endpoint()

    assert (endpoint.base_url, endpoint.api_key) == (url, key)


def test_a_saved_key_does_not_follow_the_environment_to_another_server(monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", OTHER)

    assert Settings(base_url=LOCAL, api_key="own").endpoint().api_key == ""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_the_file_as_editors_save_it(home, encoding, line_end):
    text = '# Café\nmodel = "módel"\n[budgets]\nfile_mb = 3'.replace("\n", line_end)
    (home / "config.toml").write_bytes(text.encode(encoding))

    assert (load_settings().model, load_settings().budgets.file_mb) == ("módel", 3)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("modle = 'x'", "line 3: a setting cannot be 'modle'. Did you mean model?"),
        (
            'approve = "ALL"',
            "line 3: `approve` cannot be 'ALL'. Did you mean all? "
            "The choices are plan, ask, edits, auto, all.",
        ),
        ("effort = 3", "line 3: `effort` cannot be 3. The choices are none, minimal, low"),
        ("model = x", "line 3"),
        ("provider = 'nobody'", "line 3: `provider` cannot be 'nobody'. The choices are openai"),
        ("context_window = '8k'", "line 3: `context_window`: expected a whole number, got text"),
        ("retry_seconds = [\n1,\n-1,\n]", "line 3: `retry_seconds`: expected a number >= 0"),
        ("[mcp.a]\nurl = 'x'\n[mcp.b]", "line 5: `mcp.b`: give either `command` or `url`"),
        ("[budgets]\nmodel = 'x'", "line 4: a setting in [budgets] cannot be 'model'."),
        ("[models.a]\n[models.b]\nprotocol = 'x'", "line 5: `models.b.protocol` cannot be 'x'."),
        ("[models.a]\nprovider = 'azure'", "line 4: `models.a`: `provider` azure needs"),
        ("[[hooks.stop]]\ncommand = 'x'", "line 3: a setting in [hooks] cannot be 'stop'."),
        ("[[hooks.Stop]]\ncommand = 'x'\nmatcher = '('", "line 5: `hooks.Stop`: `matcher` is not"),
        ("[extra_body]\nstream = false", "line 3: `extra_body` cannot set stream"),
        ("[_chosen]", "line 3: a setting cannot be '_chosen'."),
    ],
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_bad_file_names_the_line_the_cause_and_the_choices(home, content, cause, line_end):
    text = f"# approve, model, provider\nbell = true\n{content}".replace("\n", line_end)
    (home / "config.toml").write_bytes(text.encode())

    with pytest.raises(SettingsError) as caught:
        load_settings()

    assert cause in str(caught.value)


PROFILES = f"""
base_url = "{LOCAL}"
model = "small"
api_key = "local-key"
context_window = 8192
extra_body.top_k = 20

[models.claude]
provider = "anthropic"
model = "claude-sonnet-5-6"
effort = "high"

[models.gpt-6-sol]
provider = "openai"

[models.thorough]
model = "small"
effort = "max"
"""


@pytest.fixture
def profiles(home, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "claude-key")
    (home / "config.toml").write_text(PROFILES)
    return load_settings()


def test_a_profile_takes_nothing_from_another_server(profiles):
    claude = profiles.with_model("claude")

    assert claude.endpoint() == Endpoint(
        ANTHROPIC, "claude-sonnet-5-6", "claude-key", provider="anthropic", effort="high"
    )
    assert claude.context_window is None
    assert claude.with_model("gpt-6-sol").endpoint() == Endpoint(
        OPENAI, "gpt-6-sol", provider="openai"
    )
    assert "key" not in repr(claude) + repr(profiles) + repr(profiles.models)


def test_a_plain_name_stays_on_the_server_and_the_first_models_name_goes_back(profiles):
    haiku = profiles.with_model("claude").with_model("claude-haiku-5-5")

    assert (haiku.endpoint().base_url, haiku.model) == (ANTHROPIC, "claude-haiku-5-5")
    assert haiku.named_models() == ["small", "claude", "gpt-6-sol", "thorough"]
    assert haiku.api_keys() == {"local-key", "claude-key"}
    assert haiku.with_model("small") == profiles


@pytest.mark.parametrize("flag", [None, "claude", "second"])
def test_a_model_that_had_the_top_level_settings_gets_them_again(profiles, monkeypatch, flag):
    monkeypatch.setenv("TUI_AGENT_MODEL", "first")
    settings = load_settings(model=flag).with_model("another").with_model("claude")

    for name in ("first", "small"):
        assert settings.with_model(name).endpoint() == Endpoint(
            LOCAL, name, "local-key", extra_body={"top_k": 20}
        )


def test_a_profile_with_no_server_varies_the_top_level_one(profiles):
    endpoint = profiles.with_model("claude").with_model("thorough").endpoint()

    assert endpoint == Endpoint(LOCAL, "small", "local-key", effort="max", extra_body={"top_k": 20})


def test_the_environment_neither_moves_a_profile_nor_lends_it_a_key(profiles, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", OTHER)
    monkeypatch.setenv("OPENAI_API_KEY", "the-other-servers-key")

    endpoint = load_settings(model="gpt-6-sol", effort="low").endpoint()

    assert endpoint == Endpoint(OPENAI, "gpt-6-sol", provider="openai", effort="low")


def test_saving_keeps_the_rest_of_the_file_and_is_private(home, monkeypatch):
    (home / "config.toml").write_text('# Mine\napi_key = "old"\n\n[budgets]\nfile_mb = 3\n')
    save_settings(model='quo"te', api_key="")

    settings = load_settings()
    assert (settings.model, settings.api_key, settings.budgets.file_mb) == ('quo"te', "", 3)
    assert "# Mine" in (home / "config.toml").read_text()
    assert (home / "config.toml").stat().st_mode & 0o777 == 0o600
    monkeypatch.setenv("TUI_AGENT_MODEL", "from-env")
    assert (load_settings().model, load_settings(model="flag").model) == ("from-env", "flag")


def test_a_comment_in_a_legacy_encoding_changes_nothing(home):
    (home / "config.toml").write_bytes('# Café\nmodel = "m"\n'.encode("latin-1"))

    assert load_settings().model == "m"
