import contextlib
from types import SimpleNamespace

import pytest

from tui_agent.errors import TuiAgentError
from tui_agent.ui.editor import open_in_editor


def test_a_blank_editor_setting_never_runs_the_file_itself(tmp_path, monkeypatch):
    script = tmp_path / "deploy.sh"
    script.write_text('#!/bin/sh\ntouch "$0.ran"\n')
    script.chmod(0o755)
    monkeypatch.setenv("VISUAL", " ")
    monkeypatch.setenv("EDITOR", "")

    with pytest.raises(TuiAgentError, match=r"Set \$EDITOR"):
        open_in_editor(SimpleNamespace(suspend=contextlib.nullcontext), script)

    assert not (tmp_path / "deploy.sh.ran").exists()
