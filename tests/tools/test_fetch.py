import gzip
import io
import itertools
import re
import subprocess
import sys
import threading

import PIL.Image
import pytest

from tests.support.web import serving
from tui_agent.interrupt import Interrupt, Interrupted
from tui_agent.tools.call import CallContext, ErrorCode, ToolError
from tui_agent.tools.fetch import FetchTool

HTML = {"Content-Type": "text/html"}
ARTICLE = """<html><head><title>Menu</title><style>p {}</style><script>track()</script>
<body><nav><a href="/">Home</a></nav><h2>Café</h2><p>See <a href="../tea?x=1">the_tea</a>.
<img src="data:image/png;base64,AAAA" alt="Logo"></p><pre>if a &lt; b:\n    pass</pre>"""


@pytest.fixture
def pages():
    return {}


@pytest.fixture
def web(pages):
    with serving(pages) as server:
        yield server


@pytest.fixture
def fetch(root, web):
    def fetch(url, context=None, **more):
        url = web.url + url if url.startswith("/") else url
        return fetch.tool.run({"url": url, **more}, context)

    fetch.tool = FetchTool(root)
    return fetch


@pytest.mark.parametrize(
    ("headers", "body"),
    [
        (HTML, ARTICLE.encode()),
        ({}, ARTICLE.replace("\n", "\r\n").encode("utf-8-sig")),
        ({"Content-Type": "text/html; charset=cp850"}, ARTICLE.encode("cp850")),
        (HTML, f'<meta charset="mac-roman">{ARTICLE}'.encode("mac-roman")),
        ({**HTML, "Content-Encoding": "gzip"}, gzip.compress(ARTICLE.encode())),
    ],
    ids=["plain", "mark", "header", "meta", "gzip"],
)
def test_a_page_comes_as_markdown(fetch, pages, web, headers, body):
    pages["/docs/menu"] = (200, headers, body)
    assert fetch("/docs/menu").text == (
        f"# Menu\n\n## Café\n\nSee [the_tea]({web.url}/tea?x=1).\n![Logo]()\n\n"
        "```\nif a < b:\n    pass\n```"
    )


def test_each_new_host_is_asked_about_before_it_hears_from_us(fetch, pages, web):
    def only_ours(action):
        if action.subject != web.host:
            raise ToolError(ErrorCode.ACCESS_DENIED, "No.")

    with serving({"/end": (200, {}, b"the end")}) as other:
        pages["/a"] = (301, {"Location": "b"}, b"")
        pages["/b"] = (302, {"Location": f"{other.url}/end"}, b"")
        assert not fetch("/a", CallContext(permit=only_ours)).ok and other.requests == []
        asked = []
        response = fetch(f"http://me:pw@{web.host}/a", CallContext(permit=asked.append))
    assert response.text == f"[From {other.url}/end]\nthe end"
    assert [(each.kind, each.subject) for each in asked] == [
        ("fetch", web.host),
        ("fetch", other.host),
    ]
    assert "Authorization" not in other.requests[0].headers


def test_a_long_page_is_read_on_without_fetching_it_again(fetch, pages, web):
    pages["/long"] = (200, {}, (text := " ".join(map(str, range(20_000)))).encode())
    seen, offset = "", [0]
    while offset:
        part, _, note = fetch("/long", offset=int(offset[0])).text.partition("\n")
        seen, offset = seen + part, re.findall(r"offset=(\d+)", note)
        assert len(part) <= 30_000
    assert seen == text and len(web.requests) == 1


def test_an_endless_page_and_a_bomb_are_cut(fetch, pages):
    pages["/endless"] = (200, {}, itertools.repeat("é ".encode() * 10_000))
    pages["/bomb"] = (200, {"Content-Encoding": "gzip"}, gzip.compress(b"a " * 10_000_000, 1))
    for path, start in (("/endless", "é é"), ("/bomb", "a a")):
        text = fetch(path).text
        length = int(re.search(r"of (\d+)", text)[1])
        assert text.startswith(start) and "first 5,000,000" in fetch(path, offset=length - 99).text


def test_a_silent_server_is_left_at_esc_or_the_time(fetch, pages):
    interrupt, hung_up = Interrupt(), threading.Semaphore(0)

    def silent(request):
        interrupt.set()
        request.rfile.read(1)
        hung_up.release()
        return 200, {}, b""

    pages["/silent"] = silent
    with pytest.raises(Interrupted):
        fetch("/silent", CallContext(interrupt=interrupt))
    assert hung_up.acquire(timeout=30)
    fetch.tool.timeout_seconds = 0.1
    assert fetch("/silent").error_info["code"] == "TIMEOUT"


def test_what_is_no_page(fetch, pages, root):
    PIL.Image.new("RGB", (9, 9)).save(png := io.BytesIO(), "PNG")
    (root / "a.txt").write_text("private")
    pages["/png"] = (200, {}, png.getvalue())
    pages["/pdf"] = (200, {"Content-Type": "application/pdf"}, b"%PDF-1.7")
    pages["/loop"] = (302, {"Location": "/loop"}, b"")
    pages["/file"] = (302, {"Location": (root / "a.txt").as_uri()}, b"")
    pages["/deep"] = (200, HTML, b"<div>" * 3000 + b"bottom")
    assert fetch("/png").images[0].data == png.getvalue()
    for url, words in [
        ("/pdf", "application/pdf, not text"),
        ("/gone", "404 Not Found.\nNo such page."),
        ("/loop", "without end"),
        ("/file", "not an http"),
        ("/deep", "bottom"),
        ("http://", "not an http"),
        ("http://127.0.0.1:99999/", "not an http"),
    ]:
        assert words in fetch(url).text


def test_a_local_page_is_never_asked_of_the_proxy(fetch, pages, monkeypatch):
    pages["/"] = (200, {}, b"direct")
    with serving({}) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        assert fetch("/").text == "direct" and proxy.requests == []


def test_no_library_loads_until_a_tool_needs_it():
    program = "import sys, tui_agent.tools.builtin; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"httpx2", "bs4", "markdownify", "PIL", "regex", "yaml", "mcp"} & set(loaded)
