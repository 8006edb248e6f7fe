import pytest

from tui_agent.agent.settings import Settings, SettingsError, load_settings, save_settings

LOCAL, OTHER = "http://127.0.0.1:1/v1", "http://127.0.0.1:2/v1"
OPENAI = "https://api.openai.com/v1"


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
        (b"modle = 'x'", "modle"),
        (b"approve = 'yes'", "approve"),
        (b"model = x", "line 1"),
        (b"provider = 'nobody'", "must be one of openai"),
        (b"[mcp.a]\n", "either `command` or `url`"),
    ],
)
def test_a_bad_file_names_the_cause(home, content, cause):
    (home / "config.toml").write_bytes(content)

    with pytest.raises(SettingsError, match=cause):
        load_settings()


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
