"""What needs the user's say-so, and what they have allowed for good."""

import json
import re
import shlex
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tui_agent.agent.secrecy import Secrecy
from tui_agent.agent.settings import ApprovalMode
from tui_agent.execution.executor import Executor
from tui_agent.history.log.records import ToolCallRecord
from tui_agent.history.observe.recorder import Recorder
from tui_agent.history.store.database import Store
from tui_agent.interrupt import Interrupt, Interrupted
from tui_agent.tools.call import Action, ErrorCode, ToolError

# Anything that chains, redirects, substitutes or expands. Even quoted: asking is the safe side.
_NOT_SIMPLE = re.compile(r"[;&|<>$`(){}\\!#*?\[\]%^\x00-\x1f]")
_SUBCOMMAND = re.compile(r"[a-z][a-z-]*")


@dataclass(frozen=True, slots=True)
class Question:
    action: Action
    rule: str | None  # what "always" would allow, or None if it cannot be offered
    call: int = 0  # as in the events


@dataclass(frozen=True, slots=True)
class Answer:
    allow: bool
    always: str | None = None  # a rule to save: for a command, its first words
    reason: str = ""  # for the model, when refusing


Approver = Callable[[Question, Interrupt], Answer]


def simple_words(command: str) -> list[str] | None:
    """The words of a command that runs one program with literal arguments, else None."""
    try:
        return None if _NOT_SIMPLE.search(command) else shlex.split(command) or None
    except ValueError:
        return None


def rule_covers(rule: str, action: Action) -> bool:
    if action.kind != "command":
        return rule == action.subject
    prefix, words = simple_words(rule), simple_words(action.subject)
    return bool(prefix and words and words[: len(prefix)] == prefix)


def _suggested_rule(action: Action) -> str | None:
    if action.kind != "command":
        return action.subject
    if (words := simple_words(action.subject)) is None:
        return None
    length = 1
    while length < len(words) and _SUBCOMMAND.fullmatch(words[length]):
        length += 1
    # A program's name alone, such as rm or python, would allow too much.
    return shlex.join(words[:length] if length > 1 else words)


class Policy:
    """The one judge of a session's actions. `allowed` has rules that hold for this run only."""

    def __init__(
        self,
        store: Store,
        recorder: Recorder,
        secrecy: Secrecy,
        mode: ApprovalMode,
        approver: Approver | None,
        allowed: Sequence[str] = (),
    ) -> None:
        self.rules_file = store.folder / "allowed.json"
        self._mode, self._approver, self._allowed = mode, approver, allowed
        self._one_question_at_a_time = threading.Lock()
        self._withdrawal = Interrupt()  # of the question that waits

    @property
    def mode(self) -> ApprovalMode:
        return self._mode

    def set_mode(self, mode: ApprovalMode) -> None:
        """A question that waits is judged again."""
        self._mode = mode
        self._withdrawal.set()

    def describe(self) -> str:
        """For the model: what it may do now."""
        return f"Approval mode: {self.mode}."

    def warm_up(self) -> None:
        """On a background thread, ahead of the first command."""

    def close(self) -> None:
        pass

    def remark_on(self, record: ToolCallRecord) -> str:
        """What the user must be told of a finished call, or ""."""
        return ""

    def rules(self) -> list[tuple[str, str]]:
        try:
            return [
                (str(kind), str(rule)) for kind, rule in json.loads(self.rules_file.read_text())
            ]
        except (OSError, ValueError, TypeError):
            return []  # without its rules, it asks

    def forget_rules(self) -> None:
        self.rules_file.unlink(missing_ok=True)

    def _needs_asking(self, action: Action) -> bool:
        if self.mode == "all" or (
            self.mode == "edits" and action.kind == "write" and not action.risk
        ):
            return False
        rules = [*self._allowed, *(rule for kind, rule in self.rules() if kind == action.kind)]
        return not any(rule_covers(rule, action) for rule in rules)

    def permit(
        self, action: Action, call: int, interrupt: Interrupt, *, insist: bool = False
    ) -> Executor | None:
        """Where a command may run. `insist` asks whatever the mode. A refusal is a `ToolError`."""
        interrupt.check()
        if not (insist or self._needs_asking(action)):
            return None  # without queueing behind another call's question
        with self._one_question_at_a_time:
            while True:
                self._withdrawal = withdrawal = Interrupt()
                if not (insist or self._needs_asking(action)):
                    return None
                try:
                    with interrupt.waking(withdrawal.set):
                        withdrawal.check()
                        self._ask(Question(action, _suggested_rule(action), call), withdrawal)
                    return None
                except Interrupted:
                    if not withdrawal.is_set:
                        raise
                finally:
                    interrupt.check()

    def _ask(self, question: Question, interrupt: Interrupt) -> None:
        action = question.action
        if self._approver is None:
            why = f" ({action.risk})" if action.risk else ""
            raise ToolError(
                ErrorCode.ACCESS_DENIED,
                f"This needs the user's approval{why}, and there is no screen to ask on. "
                "Go on without it, and tell them that --approve all would allow it.",
            )
        answer = self._approver(question, interrupt)
        interrupt.check()
        if not answer.allow:
            reason = f" They said: {answer.reason}" if answer.reason else ""
            raise ToolError(ErrorCode.ACCESS_DENIED, f"The user refused this.{reason}")
        if answer.always and rule_covers(answer.always, action):
            self.rules_file.write_text(json.dumps([*self.rules(), (action.kind, answer.always)]))
