"""Where the user is, and with what: the facts of a start, and of `/status`."""

from pathlib import Path

from tui_agent.agent.prompt import instruction_files
from tui_agent.history import headline, list_conversations, local_minute
from tui_agent.printable import counted, some_of
from tui_agent.session.session import Session
from tui_agent.ui.transcript.blocks import Fact
from tui_agent.workspace.git import Repository
from tui_agent.workspace.paths import Workspace, find_root

_MOST_SKILLS = 4
_MOST_RECENT = 3
_MODES = {
    "plan": "it proposes, and changes nothing",
    "ask": "every edit and command asks",
    "edits": "edits run, and commands ask",
    "auto": "what can be taken back runs unasked",
    "all": "everything runs unasked, with no sandbox",
}


def branch_of(workspace: Workspace) -> str:
    position = Repository(find_root(workspace.root)).position()
    return position.branch or position.commit[:8] if position else ""


def facts_of(session: Session) -> list[Fact]:
    """Off the event loop: it reads the skills, and waits for the sandbox's probe."""
    workspace, settings, sandbox = session.workspace, session.settings, session.policy.sandbox
    branch = branch_of(workspace)
    instructions = [
        workspace.shown(workspace.relative(file))
        if file.is_relative_to(workspace.root)
        else _from_home(file)
        for file in instruction_files(workspace)
    ]
    skills = [each.name for each in session.project.skills.all]
    facts = [
        Fact("Folder", _from_home(workspace.working_dir), branch and f"on {branch}"),
        Fact(
            "Model", settings.model or "none", f"{settings.effort} effort" * bool(settings.effort)
        ),
        Fact("Mode", settings.approve, _MODES[settings.approve]),
        Fact("Sandbox", "none", sandbox.problem, is_problem=True)
        if sandbox.problem
        else Fact("Sandbox", sandbox.status()),
        Fact("Instructions", ", ".join(instructions))
        if instructions
        else Fact("Instructions", "none", "/init writes an AGENTS.md"),
    ]
    if skills:
        facts.append(Fact("Skills", some_of(skills, _MOST_SKILLS), "/skills"))
    return facts + _recent(session)


def _recent(session: Session) -> list[Fact]:
    found = list_conversations(session.store, _MOST_RECENT + 1)
    others = [each for each in found if each.id != session.conversation.id][:_MOST_RECENT]
    return [
        Fact(
            "" if index else "Recent",
            f"/resume {each.id}  {headline(each.name or each.first_prompt, 22)}",
            f"{counted(each.turns, 'turn')}, {local_minute(each.updated)}",
        )
        for index, each in enumerate(others)
    ]


def _from_home(path: Path) -> str:
    home = Path.home().resolve()
    return str("~" / path.relative_to(home) if path.is_relative_to(home) else path)
