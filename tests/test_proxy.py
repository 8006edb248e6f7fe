import pytest

from tui_agent.proxy import proxy_for


@pytest.mark.parametrize(
    ("url", "proxied"),
    [
        ("http://localhost:8000/mcp", False),
        ("http://app.localhost/", False),
        ("http://127.0.0.2/", False),
        ("http://[::1]:9/", False),
        ("http://192.0.2.7:8080/", False),
        ("http://a.corp.invalid/", False),
        ("http://me:secret@in.lab.invalid/", False),
        ("http://198.51.100.7/", True),
        ("http://notcorp.invalid/", True),
        ("http://localhost.invalid/", True),
    ],
)
def test_ranges_wildcards_and_this_machine_skip_the_proxy(url, proxied, monkeypatch):
    monkeypatch.setenv("http_proxy", "proxy.invalid:3128")
    monkeypatch.setenv("no_proxy", "192.0.2.0/24, *.corp.invalid,.lab.invalid")

    assert proxy_for(url) == ("http://proxy.invalid:3128" if proxied else None)
