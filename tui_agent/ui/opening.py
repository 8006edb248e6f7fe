"""What the command line asks the screen to open."""

from dataclasses import dataclass

from tui_agent.agent.settings import Settings
from tui_agent.workspace.paths import Workspace


@dataclass(frozen=True, slots=True)
class Opening:
    workspace: Workspace
    settings: Settings
    latest: bool = False
    resume: int | None = None  # 0 offers the list
    demo: bool = False
