"""The Textual app: themes, keys, start-up and the way out."""

import asyncio
import contextlib
import gc
import os
import signal
import sys
import threading
import time
import traceback
from typing import TYPE_CHECKING, ClassVar, Literal

from rich.text import Text
from textual import events
from textual.app import App
from textual.binding import BindingType

from tui_agent.errors import TuiAgentError
from tui_agent.printable import printable
from tui_agent.ui import clipboard
from tui_agent.ui.canvas.palette import THEMES
from tui_agent.ui.keys import APP_KEYS
from tui_agent.ui.main_screen import MainScreen
from tui_agent.ui.opening import Opening
from tui_agent.ui.window import Window
from tui_agent.workspace.system import ENDING_SIGNALS

if TYPE_CHECKING:
    from tui_agent.ui.driver import Driver

_QUIT_SECONDS = 1.5


class AgentApp(App[Literal["demo"]], inherit_bindings=False):
    """Call `end_session` once it has stopped running."""

    CSS_PATH = "app.tcss"
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = list(APP_KEYS)

    def __init__(self, opening: Opening) -> None:
        super().__init__()
        clipboard.keep_pastes_whole()
        self.opening = opening
        self.failure: str | None = None  # why it could not start
        self.resumable: int | None = None  # the conversation, once it has ended
        self.window = Window(self.write, may_ring=opening.settings.bell)
        self.animation_level = "none"
        self.driver: Driver | None = None
        self._starting = threading.Lock()
        self._last_cancel = -_QUIT_SECONDS
        for theme in THEMES:
            self.register_theme(theme)
        self.theme = opening.settings.theme

    def get_default_screen(self) -> MainScreen:
        self.main = MainScreen(self.opening, self.window, self.write)
        return self.main

    def write(self, sequences: str) -> None:
        """To the terminal, in order with Textual's own output. It has no public way."""
        if self._driver:
            self._driver.write(sequences)

    def on_mount(self) -> None:
        self.app_suspend_signal.subscribe(self, lambda _: self.window.release(), immediate=True)
        self.app_resume_signal.subscribe(self, lambda _: self._resumed(), immediate=True)
        if not self.is_headless:
            loop = asyncio.get_running_loop()
            for number in ENDING_SIGNALS:
                signal.signal(number, lambda *_: self._end_at_signal(loop))

    def _end_at_signal(self, loop: asyncio.AbstractEventLoop) -> None:
        if not os.isatty(1):
            # The terminal has gone. Textual would wait for ever on a writer that had failed.
            nowhere = os.open(os.devnull, os.O_WRONLY)
            for output in (1, 2):
                os.dup2(nowhere, output)
        loop.call_soon_threadsafe(self.exit)

    def on_unmount(self) -> None:
        self.window.release()

    def _resumed(self) -> None:
        self.window.reclaim()
        self.screen.refresh(layout=True)

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key | events.Paste | events.MouseDown | events.AppFocus):
            self.window.user_is_here()
        await super().on_event(event)

    def on_ready(self) -> None:
        self.run_worker(self._start())

    async def _start(self) -> None:
        """All that is slow to import loads here, on another thread, behind the first paint."""
        try:
            problems = await self._remap_keys() if self.opening.settings.keys else []
            driver = await asyncio.to_thread(self._open_session)
            await driver.attach()
            if problems:
                self.main.say("\n".join(problems), "warning")
            self.main.join(driver)
            if self.opening.resume == 0:
                self.main.action_command("/resume")
            if self.opening.demo:
                from tui_agent.ui.demo_guide import DemoGuide

                DemoGuide(driver).begin()
            await asyncio.gather(asyncio.to_thread(self._warm_up), driver.orient())
        except (TuiAgentError, OSError) as error:
            self.failure = str(error)
            self.exit(return_code=1)
        if not self.is_headless:
            # Modules and widgets live to the end, so the collector need never walk them.
            gc.freeze()
            gc.enable()

    async def _remap_keys(self) -> list[str]:
        def check() -> tuple[dict[str, str], list[str]]:
            from tui_agent.ui.help import checked_keys

            return checked_keys(self.opening.settings.keys)

        self.main.remapped, problems = await asyncio.to_thread(check)
        self.set_keymap(self.main.remapped)
        return problems

    def on_app_blur(self) -> None:
        self.window.has_focus = False

    def on_app_focus(self) -> None:
        self.window.has_focus = True
        if self.driver and self.main.engine:
            self.driver.look_for_outside_undo()

    def _open_session(self) -> "Driver":
        with self._starting:
            from tui_agent.session.demo import DemoModel
            from tui_agent.ui.driver import Driver

            model = DemoModel(self.main.queue) if self.opening.demo else None
            self.driver = Driver(self.main, self.opening, model)
            return self.driver

    def _warm_up(self) -> None:
        with self._starting:  # an early quit must not close what is half started
            if self.driver:
                self.driver.warm_up()

    def end_session(self) -> None:
        with self._starting:
            if self.driver:
                self.driver.close(self.main.unsent())
                self.resumable, self.driver = self.driver.resumable, None

    def copy_to_clipboard(self, text: str) -> None:
        async def copy_and_tell() -> None:
            told = await asyncio.to_thread(clipboard.copy, text, self.opening.workspace)
            self.notify(told, markup=False, timeout=2 + len(told) / 20)

        super().copy_to_clipboard(text)
        self.run_worker(copy_and_tell())

    def action_suspend(self) -> None:
        if sys.platform == "win32" or self.is_headless or os.getpgrp() == os.getsid(0):
            self.notify("There is no shell to return to.")
            return
        import termios

        with self.suspend():
            handler = signal.signal(signal.SIGTSTP, signal.SIG_DFL)
            # The whole job, or the shell would go on waiting for a launcher such as `uv run`.
            os.killpg(0, signal.SIGTSTP)
            # The terminal may have gone meanwhile, and `fg` can end the wait with EINTR.
            with contextlib.suppress(OSError, termios.error):
                if os.tcgetpgrp(0) != os.getpgrp():  # after `bg`, this waits for `fg`
                    termios.tcdrain(0)
            signal.signal(signal.SIGTSTP, handler)

    def action_cancel(self) -> None:
        main, now = self.main, time.monotonic()
        if self.screen is not main:
            self.screen.dismiss(None)
        elif now - self._last_cancel < _QUIT_SECONDS:
            self.exit()
        elif main.composer.text:
            main.composer.discard()
        elif not main.interrupt():
            self._last_cancel = now
            main.status.set(hint="Ctrl+C again quits")
            self.set_timer(_QUIT_SECONDS, lambda: main.status.set(hint=""))

    def _fatal_error(self) -> None:
        # Textual's own report prints local variables, one of which may be the key.
        self.panic(Text(printable(traceback.format_exc())))
