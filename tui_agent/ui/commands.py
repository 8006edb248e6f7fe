"""Slash commands on the screen: those that need one, and showing what the others answer."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Literal

from tui_agent.agent.settings import save_settings, settings_path
from tui_agent.errors import TuiAgentError
from tui_agent.history import recent_prompts
from tui_agent.interrupt import Interrupted
from tui_agent.session import commands
from tui_agent.session.commands import BadUsage, Command, Pick, UnknownCommand
from tui_agent.session.session import Session
from tui_agent.session.take_back import TakeBack
from tui_agent.ui.browser import Browser
from tui_agent.ui.dialogs.picker import Picker, PickerItem
from tui_agent.ui.input.completions import Suggestion
from tui_agent.ui.main_screen import MainScreen
from tui_agent.ui.transcript.blocks import FactsBlock
from tui_agent.ui.welcome import facts_of

_SEARCHED_PROMPTS = 5000
_SEARCHED_CHARS = 2000  # of each
_ON_THE_SERVER = "\0"  # no model's name


class SlashCommands:
    def __init__(
        self,
        screen: MainScreen,
        session: Session,
        browser: Browser,
        say: Callable[[str, Literal["info", "warning", "error"]], None],
        is_demo: bool,
    ) -> None:
        self._screen, self._app, self._session, self._browser = screen, screen.app, session, browser
        self._say, self._is_demo = say, is_demo

    def _all(self) -> Mapping[str, Command[Any]]:
        """Off the event loop, as it may read the skills."""
        return {**BUILT_IN, **commands.commands_of(self._session, reserved=ON_SCREEN)}

    def suggest(self, typed: str) -> list[Suggestion]:
        letters = typed[1:].lower()
        known = self._all()
        found = [each for each in known.values() if letters in each.name]
        found.sort(key=lambda each: not each.name.startswith(letters))
        suggestions = [Suggestion(f"/{each.name}", each.description) for each in found]
        if letters not in known and (ours := known.get(commands.ALIASES.get(letters, ""))):
            suggestions.insert(0, Suggestion(f"/{letters}", f"{ours.description} (/{ours.name})"))
        return suggestions

    async def run(self, line: str) -> None:
        try:
            is_built_in = line[1:].partition(" ")[0] in BUILT_IN
            known = BUILT_IN if is_built_in else await asyncio.to_thread(self._all)
            try:
                command, text = commands.find(line, known)
            except (UnknownCommand, BadUsage) as error:
                self._refuse(line, str(error))
                return
            if command.name in ON_SCREEN:
                await command.run(self, text)
            else:
                answer = await asyncio.to_thread(commands.run, self._session, command, text)
                await self._show(command, answer)
            await self._browser.finish_taking_back()
        except BadUsage as error:
            self._say(str(error) or f"Usage: {command.usage}", "warning")
        except Interrupted:
            pass
        except (TuiAgentError, OSError) as error:
            self._say(str(error), "error")

    def _refuse(self, line: str, why: str) -> None:
        if len(line.split()) > 1:  # it may have been meant as a message
            self._screen.offer_as_text(line)
            why += "\nEnter sends it as a message."
        self._say(why, "warning")

    async def _show(self, command: Command[Any], answer: commands.CommandResult) -> None:
        match answer:
            case str():
                self._say(answer, "info")
            case TakeBack():
                self._browser.take_back(answer)
            case Pick(title, choices):
                picker = Picker(title, [PickerItem(*each) for each in choices])
                if value := await self._app.push_screen_wait(picker):
                    await self.run(f"/{command.name} {value}")
        self._screen.status.set(jobs=self._session.jobs.running)

    async def rewind(self, text: str) -> None:
        self._browser.rewind()

    async def timeline(self, text: str) -> None:
        self._browser.open()

    async def diff(self, text: str) -> None:
        self._browser.review(text)

    async def bisect(self, text: str) -> None:
        if not text:
            raise BadUsage
        self._browser.bisect(text)

    def _refuse_in_demo(self) -> None:
        if self._is_demo:
            raise TuiAgentError("The demo keeps its scripted model. /quit, then start tui-agent.")

    async def setup(self, text: str) -> None:
        from tui_agent.ui.dialogs.setup import CONNECTION, set_up

        self._refuse_in_demo()
        tools = list(self._session.registry.tools.values())
        settings = await set_up(self._app, self._session.settings, tools)
        await asyncio.to_thread(
            save_settings, **{name: getattr(settings, name) or "" for name in CONNECTION}
        )
        self._session.use_model(settings)
        self._say(f"{settings.model} is ready. Saved in {settings_path()}", "info")
        for name in ("OPENAI_BASE_URL", "TUI_AGENT_MODEL"):
            if os.environ.get(name):
                self._say(f"{name} is set, and overrides the settings file. Unset it.", "warning")

    async def model(self, text: str) -> None:
        self._refuse_in_demo()
        settings = self._session.settings
        if not (text or settings.model or settings.models):
            await self.setup("")
            return
        if name := text or await self._pick_model():
            self._say(commands.switch_model(self._session, name), "info")

    async def _pick_model(self) -> str:
        from tui_agent.ui.dialogs.setup import pick_model

        settings, name = self._session.settings, _ON_THE_SERVER
        if settings.models:
            choices = []
            for each in settings.named_models():
                chosen = settings.with_model(each)
                remarks = [
                    chosen.model * (chosen.model != each),
                    chosen.provider,
                    "now" * (chosen == settings),
                ]
                choices.append(PickerItem(each, each, ", ".join(filter(None, remarks))))
            choices.append(PickerItem(_ON_THE_SERVER, "Another…", "on the server in use"))
            picked = await self._app.push_screen_wait(
                Picker("Which model?", choices, free_text=True)
            )
            name = picked or ""
        return await pick_model(self._app, settings.endpoint()) if name == _ON_THE_SERVER else name

    async def status(self, text: str) -> None:
        self._screen.transcript.add(FactsBlock(await asyncio.to_thread(facts_of, self._session)))
        self._screen.transcript.scroll_to_end()

    async def prompts(self, text: str) -> None:
        composer = self._screen.composer
        typed = list(composer.earlier_prompts)

        def newest_first() -> list[PickerItem]:
            prompts = [*typed, *recent_prompts(self._session.store, _SEARCHED_PROMPTS)]
            return [
                PickerItem(each, " ".join(each[:_SEARCHED_CHARS].split()))
                for each in dict.fromkeys(reversed(prompts))
            ]

        if not (choices := await asyncio.to_thread(newest_first)):
            self._say("There is no earlier prompt yet.", "info")
        elif prompt := await self._app.push_screen_wait(Picker("Earlier prompts", choices)):
            composer.fill(prompt)

    async def theme(self, text: str) -> None:
        if text not in ("", "light", "dark"):
            raise BadUsage
        self._app.theme = text or ("light" if self._app.current_theme.dark else "dark")
        await asyncio.to_thread(save_settings, theme=self._app.theme)

    async def demo(self, text: str) -> None:
        self._app.exit("demo")

    async def palette(self, text: str) -> None:
        known = await asyncio.to_thread(self._all)
        choices = [
            PickerItem(each.name, f"/{each.name}", each.description) for each in known.values()
        ]
        if name := await self._app.push_screen_wait(Picker("Commands", choices)):
            if known[name].arguments[:1].isupper():  # it needs one
                self._screen.composer.fill(f"/{name} ")
            else:
                await self.run(f"/{name}")

    async def help(self, text: str) -> None:
        from tui_agent.ui.help import Help, key_sections

        entries = [
            (f"/{each.name}", f"{each.description} {each.arguments}".strip())
            for each in BUILT_IN.values()
        ]
        sections = key_sections(self._screen.remapped)
        sections.insert(2, ("Commands", entries))
        await self._app.push_screen(Help(sections))

    async def quit(self, text: str) -> None:
        self._app.exit()


ON_SCREEN: dict[str, Command[Callable[[SlashCommands, str], Awaitable[None]]]] = {
    each.name: each
    for each in (
        Command("rewind", SlashCommands.rewind, "Return to any checkpoint, on any branch."),
        Command("timeline", SlashCommands.timeline, "Review every turn and its diff."),
        Command(
            "diff",
            SlashCommands.diff,
            "Review the changes: comment, revert, commit.",
            "[TURN | A..B | commit | new]",
        ),
        Command(
            "bisect",
            SlashCommands.bisect,
            "Find the change after which a command fails.",
            "COMMAND",
        ),
        Command(
            "status", SlashCommands.status, "Show the folder, model, sandbox and what is loaded."
        ),
        Command("prompts", SlashCommands.prompts, "Search your earlier prompts."),
        Command("setup", SlashCommands.setup, "Connect a model, test it and save it."),
        Command("model", SlashCommands.model, "Switch to another model or profile.", "[NAME]"),
        Command("theme", SlashCommands.theme, "Switch between light and dark.", "[light | dark]"),
        Command("demo", SlashCommands.demo, "Take a tour with a scripted model."),
        Command("commands", SlashCommands.palette, "Pick from every command."),
        Command("help", SlashCommands.help, "List every key and command."),
        Command("quit", SlashCommands.quit, "Leave. What you have not sent is kept."),
    )
}
BUILT_IN: dict[str, Command[Any]] = {**commands.COMMANDS, **ON_SCREEN}
