import subprocess
import sys

import pytest

NAMES = "print(sorted(set(dir(openai.types)) | set(dir(openai.types.responses))))"
LIGHTLY = "from tui_agent.model.http.light_import import defer_openai_types as d; d(); "


def python(script):
    return subprocess.check_output([sys.executable, "-c", script], text=True)


def test_the_response_classes_stay_unloaded():
    loaded = python(
        LIGHTLY + "import sys, tui_agent.model.http.client; print(*sys.modules)"
    ).split()

    assert "openai" in loaded
    assert not {"openai.types.batch", "openai.types.responses.response"} & set(loaded)


@pytest.mark.parametrize(
    "use",
    [
        "from openai.types.responses import Response; from openai.types import Batch",
        "import openai; openai.types.Model; openai.types.responses.Response",
    ],
)
def test_code_that_asks_for_them_finds_them_all(use):
    script = f"{use}; import openai; openai.OpenAI(api_key='x').responses.create; {NAMES}"

    assert python(LIGHTLY + script) == python(script)
