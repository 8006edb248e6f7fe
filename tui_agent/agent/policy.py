"""What needs the user's say-so, where a command runs, and what they have allowed for good."""

import json
import os
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tui_agent.agent.settings import ApprovalMode
from tui_agent.errors import TuiAgentError
from tui_agent.execution.executor import Executor, Plain
from tui_agent.execution.programs import Judge, rules_in, starts_a_part
from tui_agent.execution.sandbox.sandbox import Sandbox
from tui_agent.execution.witness import client
from tui_agent.history import Origin, Recorder, Store, ToolCallRecord
from tui_agent.interrupt import Interrupt, Interrupted
from tui_agent.text.versions import Kind
from tui_agent.tools.call import Action, ErrorCode, ToolError
from tui_agent.workspace.paths import OutOfBounds
from tui_agent.workspace.sensitive import planted

Rule = tuple[str, str]  # its kind, and what it allows

_RULE_KINDS = ("command", "read", "write", "fetch", "tool", "secret")
_PLANNING = "The user has turned on plan mode: investigate, propose a plan, and change nothing."
_NOT_COVERED = "Undo does not cover commands in this workspace."


@dataclass(frozen=True, slots=True)
class Question:
    action: Action
    rule: str | None  # what "always" would allow, or None if it cannot be offered
    call: int = 0  # as in the events
    warning: str = ""  # in plain words, what cannot be taken back


@dataclass(frozen=True, slots=True)
class Answer:
    allow: bool
    always: str | None = None  # a rule to save: for a command, the first words of its parts
    reason: str = ""  # for the model, when refusing


Approver = Callable[[Question, Interrupt], Answer]


def rule_covers(rule: str, action: Action) -> bool:
    """Whether `rule` makes sense as the "always" of this action."""
    if action.kind != "command":
        return rule == action.subject
    rules = rules_in(rule)
    return bool(rules) and all(starts_a_part(each, action.subject) for each in rules)


class BadRule(TuiAgentError):
    pass


class Policy:
    """The one judge of a session's actions. `allowed` has rules that hold for this run only."""

    def __init__(
        self,
        store: Store,
        recorder: Recorder,
        mode: ApprovalMode,
        approver: Approver | None,
        allowed: Sequence[str] = (),
    ) -> None:
        self.rules_file = store.approvals_file
        self.before_plan: ApprovalMode = "auto"
        self.sandbox = Sandbox(store.workspace, self._unkept)
        self._workspace, self._recorder = store.workspace, recorder
        self._mode, self._approver = mode, approver
        self._unsaved = [rule for text in allowed for rule in self._rules_in(text)]
        self._confined_calls: set[int] = set()
        self._one_question_at_a_time = threading.Lock()
        self._withdrawal = Interrupt()  # of the question that waits

    @property
    def mode(self) -> ApprovalMode:
        return self._mode

    def set_mode(self, mode: ApprovalMode) -> None:
        """A question that waits is judged again."""
        if mode == "plan" and self._mode != "plan":
            self.before_plan = self._mode
        self._mode = mode
        self._withdrawal.set()

    def describe(self) -> str:
        """For the model: what it may do now."""
        mode = self._mode
        said = [f"Approval mode: {mode}.", *([_PLANNING] if mode == "plan" else [])]
        if mode in ("plan", "auto") and not self.sandbox.problem:
            said.append(self.sandbox.describe(read_only=mode == "plan"))
        if self._approver is None and mode != "all":
            said.append("Nobody is there to ask, so what asks is refused unless a rule allows it.")
            said += [f"Allowed: {', '.join(rules)}."] if (rules := self._allowed("command")) else []
        return " ".join(said)

    def warm_up(self) -> None:
        """On a background thread, ahead of the first command."""
        if self._mode in ("plan", "auto"):
            self.sandbox.warm_up()

    def close(self) -> None:
        self.sandbox.close()

    def values_to_mask(self) -> frozenset[str]:
        return self.sandbox.values_to_mask(self._allowed("secret"))

    def remark_on(self, record: ToolCallRecord) -> str:
        """Takes note of a finished call. Returns what the user must be told of it, or ""."""
        written = {each.path for each in record.file_effects if each.after.kind is not Kind.ABSENT}
        # The record has no new `.git`, and nothing of what a job wrote after its call.
        new = set(self.sandbox.new_special_files())
        was_confined = record.id in self._confined_calls
        self._confined_calls.discard(record.id)
        for each in record.file_effects if was_confined else ():
            if each.origin is Origin.WITNESSED:
                path = str(self._workspace.root / each.path)
                self.sandbox.own_files.note(path, each.before, each.after)
        return planted(new | written if was_confined else new - written)

    def rules(self) -> list[Rule]:
        return [*self._saved(), *self._unsaved]

    def allow(self, text: str) -> None:
        """Save a rule as the user writes it: `pytest`, `secret:.env`, `fetch:example.org`."""
        self._save(self._rules_in(text))
        self._withdrawal.set()

    def _rules_in(self, text: str) -> list[Rule]:
        kind, colon, subject = map(str.strip, text.partition(":"))
        if not (colon and kind in _RULE_KINDS):
            kind, subject = "command", text
        if kind in ("secret", "write") and subject:
            subject = self._workspace.recorded(subject)
        elif kind == "read" and subject:
            try:
                subject = self._workspace.resolve(subject)
            except OutOfBounds:
                outside = self._workspace.working_dir / os.path.expanduser(subject)
                subject = Path(os.path.realpath(outside)).as_posix()
        subjects = rules_in(subject) if kind == "command" else [subject]
        if not (subject and subjects):
            raise BadRule(
                f"{text!r} is not a rule. Give a command's first words, or one of "
                f"{', '.join(_RULE_KINDS[1:])} with a colon and a name, such as secret:.env."
            )
        return [(kind, each) for each in subjects]

    def forget_rules(self) -> None:
        self.rules_file.unlink(missing_ok=True)
        self._unsaved = []

    def _saved(self) -> list[Rule]:
        try:
            return [
                (str(kind), str(rule)) for kind, rule in json.loads(self.rules_file.read_text())
            ]
        except (OSError, ValueError, TypeError):
            return []  # without its rules, it asks

    def _save(self, rules: Iterable[Rule]) -> None:
        draft = self.rules_file.with_suffix(f".{os.getpid()}-{threading.get_ident()}")
        draft.write_text(json.dumps(list(dict.fromkeys([*self._saved(), *rules]))))
        draft.replace(self.rules_file)

    def _allowed(self, kind: str) -> list[str]:
        return [rule for of, rule in self.rules() if of == kind]

    def _unkept(self) -> list[str]:
        return self._recorder.unkept(witnessed=client.problem() is None)

    def permit(
        self, action: Action, call: int, interrupt: Interrupt, *, insist: bool = False
    ) -> Executor:
        """Where a command may run. `insist` asks whatever the mode. A refusal is a `ToolError`."""

        def judge() -> Executor | Question:
            interrupt.check()
            verdict = Question(action, None) if insist else self._judge(action, interrupt)
            if not isinstance(verdict, Question) and verdict.confined:
                self._confined_calls.add(call)
            return verdict

        if not isinstance(verdict := judge(), Question):
            return verdict  # without queueing behind another call's question
        with self._one_question_at_a_time:
            while True:
                self._withdrawal = withdrawal = Interrupt()
                if not isinstance(verdict := judge(), Question):
                    return verdict
                try:
                    with interrupt.waking(withdrawal.set):
                        self._ask(replace(verdict, call=call), withdrawal)
                    return Plain()
                except Interrupted:
                    if not withdrawal.is_set:
                        raise

    def _judge(self, action: Action, interrupt: Interrupt) -> Executor | Question:
        mode = self._mode
        if mode == "all":
            return Plain()
        if mode == "plan" and (action.kind == "write" or action.outside):
            raise ToolError(ErrorCode.ACCESS_DENIED, f"{_PLANNING} Put this step in the plan.")
        if action.kind == "command":
            return self._judge_command(action, mode, interrupt)
        if action.kind == "write" and mode != "ask" and not action.risk:
            return Plain()
        if action.kind == "tool" and mode == "plan":
            return Question(
                action, None, warning="Plan mode cannot stop this tool from changing things."
            )
        if action.subject in self._allowed(action.kind):
            return Plain()
        own_files = self.sandbox.own_files
        if action.kind == "read" and str(self._workspace.root / action.subject) in own_files:
            return Plain()
        warnings = {
            "read": "What the model reads is sent to its provider.",
            "fetch": "The address is sent to this host.",
            "tool": "Undo returns only the workspace's files.",
        }
        return Question(action, action.subject, warning=warnings.get(action.kind, ""))

    def _judge_command(
        self, action: Action, mode: ApprovalMode, interrupt: Interrupt
    ) -> Executor | Question:
        judge = Judge(action.subject, self._workspace)
        # A rule lets a command out of the sandbox, so none holds in plan mode.
        rules = [] if mode == "plan" else self._allowed("command")
        if rules and judge.is_allowed_by(rules):
            return Plain()
        why = ""
        if mode in ("plan", "auto") and not action.outside:
            self._recorder.wait_until_ready(interrupt)
            if self.sandbox.problem:
                why = "There is no sandbox."
            elif mode == "auto" and "" in self._unkept():
                why = _NOT_COVERED
            else:
                secrets = self._allowed("secret")
                return self.sandbox.executor(read_only=mode == "plan", readable_secrets=secrets)
            if judge.only_reads():
                return Plain()
        sandboxed = mode == "auto" and not (why or self.sandbox.problem)
        offered = judge.suggested_rules(rules, sandboxed=sandboxed) if mode != "plan" else ()
        suggested = "; ".join(offered)
        return Question(action, suggested or None, warning=f"{why} {judge.what_lasts()}".lstrip())

    def _ask(self, question: Question, interrupt: Interrupt) -> None:
        action = question.action
        if self._approver is None:
            why = f" ({action.risk})" if action.risk else ""
            rule = question.rule
            if rule and action.kind in ("read", "write") and not os.path.isabs(rule):
                rule = self._workspace.shown(rule)
            kind = "" if action.kind == "command" else f"{action.kind}:"
            option = f'--allow "{kind}{rule}"' if rule else "--approve all"
            raise ToolError(
                ErrorCode.ACCESS_DENIED,
                f"This needs the user's approval{why}, and there is no screen to ask on. "
                f"Go on without it, and tell them that {option} would allow it.",
            )
        interrupt.check()
        answer = self._approver(question, interrupt)
        if not answer.allow and not interrupt.is_set:
            reason = f" They said: {answer.reason}" if answer.reason else ""
            raise ToolError(ErrorCode.ACCESS_DENIED, f"The user refused this.{reason}")
        interrupt.check()
        if answer.always and rule_covers(answer.always, action):
            subjects = rules_in(answer.always) if action.kind == "command" else [answer.always]
            self._save((action.kind, each) for each in subjects)
