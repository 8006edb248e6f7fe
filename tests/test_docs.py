"""The manual is held to the product."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from scripts import make_key_docs
from tests.support.model_server import Reply, call
from tests.support.requests import prompts
from tui_agent import Settings, events, load_settings
from tui_agent.workspace.coverage import Budgets

CHECKOUT = Path(__file__).parents[1]
PAGES = {
    file: file.read_text(encoding="utf-8")
    for file in [*CHECKOUT.glob("*.md"), *sorted(CHECKOUT.glob("docs/*.md"))]
}
LIBRARY = PAGES[CHECKOUT / "docs" / "library.md"]


def examples(language, text):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def obey(body):
    """Create or stamp each file that a prompt names, once."""
    done = "".join(str(each.get("tool_calls")) for each in body["messages"])
    asked = [prompt.split() for prompt in prompts(body) if prompt.split()[1] not in done]
    calls = [
        call("write", path=path, content="hi") if verb == "Create" else call("stamp", path=path)
        for verb, path in asked
    ]
    return Reply("" if calls else "Done.", calls)


@pytest.mark.parametrize(
    "example", examples("python", LIBRARY), ids=range(len(examples("python", LIBRARY)))
)
def test_each_library_example_runs_without_textual(example, server, root):
    server.respond = obey
    script = f"{example}\nimport sys\nassert 'textual' not in sys.modules"
    done = subprocess.run([sys.executable, "-c", script], cwd=root, capture_output=True, text=True)

    assert (done.returncode, done.stderr) == (0, "")


def test_each_settings_example_loads(home):
    found = [example for text in PAGES.values() for example in examples("toml", text)]
    assert len(found) > 2
    for example in found:
        (home / "config.toml").write_text(example)
        assert load_settings() != Settings()


def test_every_event_and_setting_is_documented():
    configuration = PAGES[CHECKOUT / "docs" / "configuration.md"]
    kinds = [each for each in events.Event.__subclasses__() if each.__module__ == events.__name__]

    assert [each for each in kinds if f"`{each.__name__}`" not in LIBRARY] == []
    fields = Settings.__struct_fields__ + Budgets.__struct_fields__
    names = [name for name in fields if not name.startswith("_")]
    assert [name for name in names if not re.search(rf"`\[?{name}\b", configuration)] == []


def test_the_page_of_keys_is_current():
    assert PAGES[make_key_docs.PAGE] == make_key_docs.page(), "run scripts/make_key_docs.py"


def test_every_link_leads_somewhere():
    links = [
        (file, link)
        for file, text in PAGES.items()
        for link in re.findall(r"\]\((?!https?:)([^)#]+)", text)
    ]

    assert links and [link for file, link in links if not (file.parent / link).exists()] == []
