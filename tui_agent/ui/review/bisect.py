"""/bisect on the screen: a line of progress, and then the finding. Neither takes the focus."""

import asyncio
import contextlib
from collections.abc import Callable
from dataclasses import dataclass, replace

from textual.app import ComposeResult
from textual.message import Message
from textual.widget import Widget

from tui_agent.errors import TuiAgentError
from tui_agent.history import Standing, timeline
from tui_agent.interrupt import Interrupt, Interrupted
from tui_agent.printable import counted
from tui_agent.session.bisect import Bisection, Finding, Probe
from tui_agent.session.take_back import TakeBack
from tui_agent.ui.dialogs.frame import Words
from tui_agent.ui.diff.view import DiffView
from tui_agent.ui.frames import Frames
from tui_agent.ui.timeline.picture import Host


class BisectPanel(Widget):
    DEFAULT_CSS = """
    BisectPanel {
        height: auto;
        background: $surface;
        Words { padding: 0 1; max-height: 25vh; }
        .found { color: $warning; text-style: bold; }
        DiffView { height: 33vh; max-height: 14; }
        &.-brief Words { max-height: 2; }
    }
    """

    @dataclass
    class Offered(Message):
        """What the finding's keys do now, by name."""

        actions: dict[str, Callable[[], object]]

    def __init__(self, host: Host, take_back: Callable[[TakeBack], None]) -> None:
        super().__init__()
        self.display = False
        self._host, self._take_back = host, take_back
        self._words, self._diff = Words(), DiffView(read_only=True)
        self._search: Interrupt | None = None  # while one runs
        self._finding: Finding | None = None  # while it is shown
        self.on_found: Callable[[], None] = lambda: None

    def compose(self) -> ComposeResult:
        yield from (self._words, self._diff)

    def _offer(self, actions: dict[str, Callable[[], object]]) -> None:
        self.post_message(self.Offered(actions))

    def start(self, command: str) -> None:
        """In place of any earlier search."""
        self.close()
        self._search, self.display = Interrupt(), True
        self._words.say("Bisect · starting…")
        self._offer({"close": self.close})
        self.run_worker(self._run(command, self._search), description="Bisect")

    def close(self) -> None:
        if self._search:
            self._search.set()
        if self.has_focus_within:
            self._host.focus_input()
        self._search, self._finding, self.display, self._diff.display = None, None, False, False
        self._words.remove_class("found")
        self._offer({})

    def set_brief(self, brief: bool) -> None:
        """Without its diff, to leave room for another."""
        self.set_class(brief, "-brief")
        self._diff.display = bool(self._finding) and not brief

    def close_if_taken_back(self) -> None:
        if not (finding := self._finding) or not (found := finding.call):
            return

        def is_taken_back() -> bool:
            calls = timeline.turn(self._host.session.store, found.turn_id).calls
            effects = (e for call in calls if call.id == found.id for e in call.file_effects)
            return {effect.standing for effect in effects} == {Standing.UNDONE}

        async def look() -> None:
            with contextlib.suppress(TuiAgentError):
                if await asyncio.to_thread(is_taken_back) and self._finding is finding:
                    self.close()

        self.run_worker(look(), description="Bisect")

    async def _run(self, command: str, search: Interrupt) -> None:
        session, probes = self._host.session, list[Probe]()

        def show_progress(news: list[Probe]) -> None:
            probes.extend(news)
            if self._search is search:
                self._words.say(_progress(probes))

        bisection = Bisection(
            session.conversation,
            command,
            catch_up=lambda: session.project.catch_up(search),
            env=session.secrecy.environment(),
            interrupt=search,
            on_probe=Frames(show_progress).put,
        )
        try:
            finding = await asyncio.to_thread(bisection.run)
            if self._search is search:
                self._show(finding)
        except Interrupted:
            pass
        except (TuiAgentError, OSError) as error:
            if self._search is search:
                self.close()
                self._host.say(str(error), "warning")
        finally:
            search.set()  # if the screen is closing

    def _show(self, finding: Finding) -> None:
        self._search, self._finding = None, finding
        self.set_brief(self.has_class("-brief"))
        said = "\n".join([f"{finding.summary} ({counted(finding.runs, 'run')})", *finding.remarks])
        self._words.say(self._host.session.secrecy.clean(said))
        self._words.add_class("found")
        self._diff.show("the change", finding.diffs)

        def revert() -> None:
            if self._put_away(said):
                self._take_back(replace(finding.revert(), seen=True))

        def hand_over() -> None:
            if self._put_away(said):
                self.run_worker(self._hand_over(finding))

        offered: dict[str, Callable[[], object]] = {"revert": revert} if finding.call else {}
        offered |= {"hand_over": hand_over} if self._host.session.model else {}
        self._offer(offered | {"close": lambda: self._put_away(said)})
        self.on_found()

    def _put_away(self, said: str) -> bool:
        """False if an earlier key has done so."""
        if is_shown := self.display:
            self.close()
            self._host.say(said)
        return is_shown

    async def _hand_over(self, finding: Finding) -> None:
        try:
            self._host.session.queue.put(await asyncio.to_thread(finding.as_prompt))
        except TuiAgentError as error:
            self._host.say(str(error), "error")


def _progress(probes: list[Probe]) -> str:
    ended = [probe for probe in probes if probe.exit_code is not None]
    said = [probe.verdict for probe in ended[-1:]]
    if probes[-1].exit_code is None:
        said.append(f"run {len(ended) + 1}, {probes[-1].where}…")
    return f"Bisect · {' · '.join(said)}"
