"""Finding the first change after which a command fails: first its turn, then its call."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from tui_agent.errors import TuiAgentError
from tui_agent.execution.jobs import Job
from tui_agent.execution.past import PastTree
from tui_agent.history import (
    Conversation,
    Diffs,
    Origin,
    Store,
    ToolCallRecord,
    Turn,
    blobs,
    diffs_of_trees,
    headline,
    journal,
    timeline,
    trees,
)
from tui_agent.interrupt import Interrupt
from tui_agent.printable import printable_line, some_of
from tui_agent.session import take_back
from tui_agent.session.take_back import TakeBack
from tui_agent.text.merge import merge
from tui_agent.text.patch import readable_patch
from tui_agent.tools.output import cut_middle

_CANNOT_TELL = 125  # as for git bisect
_DID_NOT_START = (126, 127)
_MOST_RERUNS = 3
_MOST_NAMED = 5
_POLL_SECONDS = 0.05


@dataclass(frozen=True, slots=True)
class Probe:
    """One run of the command. It is reported as it starts, and again with its exit code."""

    where: str  # such as "after turn 4"
    exit_code: int | None = None

    @property
    def verdict(self) -> str:
        """Once it has ended."""
        words: dict[int | None, str] = {0: "passes", _CANNOT_TELL: "cannot tell"}
        return f"{self.where}: {words.get(self.exit_code, 'fails')}"


@dataclass(frozen=True, slots=True)
class Finding:
    command: str
    turn: Turn | None  # that it happened in, or before; None if after the last
    call: ToolCallRecord | None  # None if no one call of this conversation made the change
    summary: str
    diffs: Diffs
    output: str  # of the first run that failed
    remarks: Sequence[str]
    runs: int

    def revert(self) -> TakeBack:
        if self.call is None:
            raise TuiAgentError("Only a change that one of the agent's calls made can be reverted.")
        return take_back.revert(self.call.turn_id, call=self.call.id)

    def as_prompt(self) -> str:
        """To hand it to the agent. It reads the store, so call it off the event loop."""
        patch = cut_middle(readable_patch(self.diffs), 12_000)
        return (
            f"Fix this, keeping what the change was for. {self.summary}\n\n"
            f"The change:\n{patch}\nWhat `{self.command}` printed then:\n"
            f"{cut_middle(self.output, 6000)}"
        )


@dataclass(frozen=True, slots=True)
class _Stop:
    point: int
    where: str
    turn: Turn | None = None
    call: ToolCallRecord | None = None


def point_after(conversation: Conversation, turn: int) -> int:
    """0 stands for the tree before the conversation's first turn."""
    if turn:
        return timeline.turn(conversation.store, turn).end.effect_cursor
    if (start := conversation.start_point) is None:
        raise TuiAgentError("This conversation has no turn yet, and so no turn 0.")
    return start


def gaps_in(store: Store, point: int, not_covered: Sequence[str]) -> Iterator[str]:
    """How the tree that a command is given may differ from the real one of that time."""
    if not trees.is_whole(store, point):
        yield (
            "This goes back to before your own edits were recorded (format 1, or pruned history), "
            "so some files may be as they were later."
        )
    if not_covered:
        names = printable_line(some_of(not_covered, _MOST_NAMED))
        yield f"Not covered then, and so as they are today: {names}."


class Bisection:
    """`catch_up` brings the record level with the disk, which the user may go on changing."""

    def __init__(
        self,
        conversation: Conversation,
        command: str,
        *,
        catch_up: Callable[[], object],
        env: Mapping[str, str],
        interrupt: Interrupt,
        on_probe: Callable[[Probe], object] = lambda probe: None,
    ) -> None:
        self._conversation, self._store, self._command = conversation, conversation.store, command
        self._catch_up, self._env, self._interrupt = catch_up, env, interrupt
        self._on_probe = on_probe
        self._pinned: set[str] = set()
        self._outputs: dict[int, str] = {}
        self._remarks: dict[str, None] = {}
        self._runs = self._last_exit_code = 0

    def run(self) -> Finding:
        """Raises `TuiAgentError` if there is nothing to find, and `Interrupted`."""
        self._catch_up()
        on_branch = self._conversation.turns_on_branch()
        turns = [t for t in timeline.turns(self._store, self._conversation.id) if t.id in on_branch]
        if not turns:
            raise TuiAgentError("This conversation has no turns to search.")
        edges = [stop for turn in turns for stop in _edges(turn)]
        stops = self._distinct([*edges, _Stop(journal.last_operation(self._store), "now")])
        if self._passes(stops[-1]) is not False:
            raise TuiAgentError("The command does not fail now, so there is nothing to find.")
        if self._last_exit_code in _DID_NOT_START:
            raise TuiAgentError(f"The command did not start. {self._output_at(stops[-1])}")
        stops = self._from_a_pass(stops)
        while True:
            good, *skipped, bad = self._narrow(stops)
            inside = [s for each in (*skipped, bad) if each.turn for s in _within(each.turn)]
            inside = [stop for stop in inside if good.point < stop.point <= bad.point]
            passed, *skipped, failed = self._narrow(self._distinct([good, *inside, bad]), bad)
            # It may have been mended since, and broken again by something else.
            later = stops[stops.index(bad) + 1 :]
            at = next((n for n, s in enumerate(later) if not self._stands(passed, failed, s)), None)
            if at is None or later[at] is stops[-1] or not self._passes(later[at]):
                return self._finding(passed, failed, bool(skipped))
            stops = later[at:]

    def _stands(self, before: _Stop, after: _Stop, then: _Stop) -> bool:
        """Whether a change is still there, untouched, at a later stop."""
        for change in trees.changes_between(self._store, before.point, after.point):
            sides = (
                change.after,
                trees.state_at(self._store, then.point, change.path),
                change.before,
            )
            if sides[0] != sides[1] and not any(side.is_unread for side in sides):
                made, found, was = (blobs.get(self._store, side.hash) for side in sides)
                without = merge(made, found, was)
                if not without.clean or without.result() == found:
                    return False
        return True

    def _output_at(self, stop: _Stop) -> str:
        return cut_middle(self._outputs[stop.point], 1500).rstrip()

    def _distinct(self, stops: Sequence[_Stop]) -> list[_Stop]:
        """The first of each stretch in which no file changed."""
        kept = [stops[0]]
        for stop in stops[1:]:
            changes = trees.changes_between(self._store, kept[-1].point, stop.point)
            if stop.point > kept[-1].point and any(
                not (each.before.is_unread or each.after.is_unread) for each in changes
            ):
                kept.append(stop)
        return kept

    def _from_a_pass(self, stops: list[_Stop]) -> list[_Stop]:
        """A test that was written along the way fails at the start too, for not being there."""
        if len(stops) > 1 and self._passes(stops[0]):
            return stops
        # Widely spaced first, so that a long stretch of passes is found soon.
        between = sorted(range(1, len(stops) - 1), key=lambda at: (-(at & -at), -at))
        for at in between[: 2 * len(stops).bit_length()]:
            if self._passes(stops[at]):
                return stops[at:]
        raise TuiAgentError(
            "The command fails at the start of this conversation too, and at each point tried."
            f"{''.join(' ' + each for each in self._remarks)}\n" + self._output_at(stops[0])
        )

    def _narrow(self, stops: list[_Stop], same_as_last: _Stop | None = None) -> list[_Stop]:
        """From a pass to a failure, with only stops between them where it could not tell."""
        if same_as_last:
            self._outputs[stops[-1].point] = self._outputs[same_as_last.point]
        good, bad, skipped = 0, len(stops) - 1, set[int]()
        while untried := [at for at in range(good + 1, bad) if at not in skipped]:
            at = untried[len(untried) // 2]
            if (passes := self._passes(stops[at])) is None:
                skipped.add(at)
            else:
                good, bad = (at, bad) if passes else (good, at)
        return stops[good : bad + 1]

    def _passes(self, stop: _Stop) -> bool | None:
        self._on_probe(Probe(stop.where))
        for _ in range(_MOST_RERUNS):
            since = journal.last_operation(self._store)
            tree = PastTree(self._store, stop.point, self._pinned)
            self._last_exit_code = code = self._try(tree, stop.point)
            self._catch_up()
            meanwhile = trees.changes_between(self._store, since)
            shown = tree.shows_through([c.path for c in meanwhile if not c.after.is_unread])
            if not shown:
                break
            self._pinned |= shown
        else:
            self._remarks["Files kept changing meanwhile, which the command may have seen."] = None
        self._remarks |= dict.fromkeys(gaps_in(self._store, stop.point, tree.not_covered))
        self._on_probe(Probe(stop.where, code))
        return None if code == _CANNOT_TELL else code == 0

    def _try(self, tree: PastTree, point: int) -> int:
        self._interrupt.check()
        self._runs += 1
        job = Job(self._command, self._store.workspace.working_dir, self._env, tree)
        try:
            while not job.exited.wait(_POLL_SECONDS):
                self._interrupt.check()
        finally:
            job.stop()
        self._outputs[point], _ = job.output()
        assert job.exit_code is not None
        return job.exit_code

    def _finding(self, good: _Stop, bad: _Stop, is_blurred: bool) -> Finding:
        turn, call = bad.turn, None if is_blurred else bad.call
        place = f"turn {turn.id} (“{headline(turn.prompt, 60)}”)" if turn else ""
        if is_blurred:
            what = f"a change between “{good.where}” and “{bad.where}”, where it could not tell"
        elif call:
            what = f"{headline(f'{call.tool} {call.summary}', 60)}, in {place}"
        else:
            what = self._author_between(good.point, bad.point)
            during = turn and good.point >= turn.checkpoints[0].effect_cursor
            what += (
                f" {'during' if during else 'before'} {place}" if turn else " since the last turn"
            )
        return Finding(
            self._command,
            turn,
            call,
            f"`{headline(self._command, 60)}` first fails after {what}.",
            diffs_of_trees(self._store, good.point, bad.point),
            self._outputs[bad.point],
            list(self._remarks),
            self._runs,
        )

    def _author_between(self, good: int, bad: int) -> str:
        origins = {
            each.effect.origin
            for change in trees.changes_between(self._store, good, bad)
            for each in timeline.authored_effects(self._store, change.path, good, bad)
        } - {Origin.UNCOVERED}
        authors = ["your own edit"] if Origin.USER in origins else []
        authors += ["an undo or a revert"] if Origin.TAKE_BACK in origins else []
        if origins - {Origin.USER, Origin.TAKE_BACK}:
            authors.append("work outside this branch of the conversation")
        return " or ".join(authors) or "a change that was not recorded"


def _edges(turn: Turn) -> tuple[_Stop, _Stop]:
    return (
        _Stop(turn.checkpoints[0].effect_cursor, f"before turn {turn.id}", turn),
        _Stop(turn.end.effect_cursor, f"after turn {turn.id}", turn),
    )


def _within(turn: Turn) -> list[_Stop]:
    """Each write of each call, with what others changed just before it."""
    start = _edges(turn)[0]
    stops = {start.point: start}
    writes = {effect.operation: call for call in turn.calls for effect in call.file_effects}
    for point, call in sorted(writes.items()):
        what = headline(f"{call.tool} {call.summary}", 40)
        name = f"call {turn.calls.index(call) + 1} of turn {turn.id} ({what})"
        if writes.get(point - 1) is call:
            del stops[point - 1]  # one command's changes are logged in batches
        else:
            stops.setdefault(point - 1, _Stop(point - 1, f"before {name}", turn))
        stops[point] = _Stop(point, f"after {name}", turn, call)
    return [stop for _, stop in sorted(stops.items())]
