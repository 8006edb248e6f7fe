"""Commands that change how the agent and the screen are set."""

import asyncio
import os
from typing import TYPE_CHECKING, get_args

from msgspec.structs import replace

from tui_agent.agent.settings import ApprovalMode, Settings, save_settings, settings_path
from tui_agent.errors import TuiAgentError
from tui_agent.ui.commands.command import BadUsage

if TYPE_CHECKING:
    from tui_agent.ui.session import Session


def _use(session: "Session", settings: Settings) -> None:
    session.agent.use_model(settings)
    session.screen.status.set(model=settings.model, window=None)


def _refuse_in_demo(session: "Session") -> None:
    if session.is_demo:
        raise TuiAgentError("The demo keeps its scripted model. /quit, then start tui-agent.")


async def setup(session: "Session", text: str) -> None:
    from tui_agent.ui.dialogs.setup import CONNECTION, set_up

    _refuse_in_demo(session)
    settings = await set_up(session.screen.app, session.agent.settings)
    await asyncio.to_thread(
        save_settings, **{name: getattr(settings, name) or "" for name in CONNECTION}
    )
    _use(session, settings)
    session.say(f"{settings.model} is ready. Saved in {settings_path()}")
    for name in ("OPENAI_BASE_URL", "TUI_AGENT_MODEL"):
        if os.environ.get(name):
            session.say(f"{name} is set, and overrides the settings file. Unset it.", "warning")


async def model(session: "Session", text: str) -> None:
    from tui_agent.ui.dialogs.setup import pick_model

    _refuse_in_demo(session)
    settings = session.agent.settings
    if not (text or settings.model):
        await setup(session, "")
        return
    name = text or await pick_model(session.screen.app, settings.endpoint())
    _use(session, replace(settings, model=name))
    session.say(f"Using {name} from the next turn until you quit. /setup saves a choice.")


async def approve(session: "Session", text: str) -> None:
    approvals, modes = session.agent.approvals, get_args(ApprovalMode)
    if text and text not in modes:
        raise BadUsage
    approvals.mode = modes[
        modes.index(text) if text else (modes.index(approvals.mode) + 1) % len(modes)
    ]
    session.screen.status.set(approve=approvals.mode)


async def allowed(session: "Session", text: str) -> None:
    approvals = session.agent.approvals
    if text == "clear":
        await asyncio.to_thread(approvals.forget_rules)
    elif text:
        raise BadUsage
    rules = [f"{kind}: {rule}" for kind, rule in await asyncio.to_thread(approvals.rules)]
    session.say(
        "\n  ".join(["Always allowed here:", *rules])
        if rules
        else "Nothing is always allowed here."
    )


async def theme(session: "Session", text: str) -> None:
    app = session.screen.app
    if text not in ("", "light", "dark"):
        raise BadUsage
    app.theme = text or ("light" if app.current_theme.dark else "dark")
    await asyncio.to_thread(save_settings, theme=app.theme)


async def demo(session: "Session", text: str) -> None:
    session.screen.app.exit("demo")


async def quit(session: "Session", text: str) -> None:
    session.screen.app.exit()
