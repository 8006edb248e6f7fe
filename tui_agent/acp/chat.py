"""One session as an editor sees it: its prompts in, and its events and questions out."""

import asyncio
import base64
import contextlib
import os
import re
import threading
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal
from urllib.parse import urlsplit
from urllib.request import url2pathname

import acp
from acp import RequestError, schema

from tui_agent.agent import events
from tui_agent.agent.policy import Answer, Question
from tui_agent.agent.settings import ApprovalMode
from tui_agent.errors import TuiAgentError
from tui_agent.history import (
    Choice,
    Plan,
    PlannedFile,
    Resolution,
    diffs_of,
    diffs_of_plan,
    headline,
)
from tui_agent.images import Image, prepare_image
from tui_agent.interrupt import Interrupt, Interrupted, wait_on
from tui_agent.printable import counted, encodable, fenced
from tui_agent.session import commands
from tui_agent.session.project import Project
from tui_agent.session.replay import replay
from tui_agent.session.session import Session
from tui_agent.session.take_back import Cancelled, TakeBack
from tui_agent.text.decoding import decode, is_binary
from tui_agent.text.versions import FileDiff, Kind

MODES: dict[ApprovalMode, str] = {
    "auto": "Edits and sandboxed commands run. Anything else asks.",
    "plan": "Investigate and propose. Nothing changes.",
    "ask": "Every edit and command asks.",
    "edits": "Edits run. Commands ask.",
    "all": "Everything runs, with no sandbox.",
}
_THE_CLIENTS_OWN = ("new", "resume", "approve", "plan")  # the protocol has sessions and modes
_KINDS: dict[str, schema.ToolKind] = {
    **dict.fromkeys(("read", "output"), "read"),
    **dict.fromkeys(("write", "edit", "multi_edit"), "edit"),
    **dict.fromkeys(("grep", "glob"), "search"),
    **dict.fromkeys(("shell", "hook"), "execute"),
    "fetch": "fetch",
    "task": "think",
}
_MOST_DIFFS = 50
_MOST_DIFF_BYTES = 1_000_000
_LIVE_CHARS = 4000

Option = tuple[str, str, Literal["allow_once", "allow_always", "reject_once"]]
Content = list[Any]  # of a tool call


def _model(session: Session, name: str) -> str:
    named = ", ".join(session.settings.named_models())
    return (
        commands.switch_model(session, name) if name else f"Give a model's name, or one of: {named}"
    )


_MODEL: commands.SessionCommand = commands.Command(
    "model", _model, "Switch to another model or profile.", "[NAME]"
)


def _block(text: str) -> schema.TextContentBlock:
    return schema.TextContentBlock(type="text", text=encodable(text))


def _text(text: str) -> Content:
    return [schema.ContentToolCallContent(content=_block(text))] if text.strip() else []


class EditorChat:
    """But for `answer`, `begin` and `cancel`, it works off the event loop and waits on it."""

    def __init__(
        self,
        project: Project,
        client: acp.Client,
        loop: asyncio.AbstractEventLoop,
        session_id: str | None,
    ) -> None:
        self._client, self._loop = client, loop
        self._interrupt, self._closing = Interrupt(), Interrupt()
        self._is_answering = self._is_replaying = False
        self._titles: dict[int, str] = {}
        self._outputs: dict[int, str] = {}
        self._starting = threading.Thread(target=self._start, daemon=True)
        self.session = Session(project, approver=self._approve)
        prefix = f"{project.store.folder.name}-"
        if session_id is not None:
            try:
                if not (found := re.fullmatch(rf"{prefix}(\d{{1,18}})", session_id)):
                    raise RequestError.session_not_found(session_id)
                self.session.resume(int(found[1]))
            except BaseException:
                self.session.close()
                raise
        self.id = self.session.conversation.key

    def begin(self) -> None:
        self.session.subscribe(self._report)
        self._starting.start()

    def _start(self) -> None:
        offered = [
            schema.AvailableCommand(
                name=each.name,
                description=each.description,
                input=_hint(each.arguments) if each.arguments else None,
            )
            for each in self._commands().values()
        ]
        self._send(schema.AvailableCommandsUpdate(available_commands=offered))
        self.session.warm_up()

    def close(self) -> None:
        self._closing.set()
        self.cancel()
        if self._starting.is_alive():
            self._starting.join()
        self.session.close()

    def modes(self) -> schema.SessionModeState:
        modes = [schema.SessionMode(id=id, name=id, description=it) for id, it in MODES.items()]
        return schema.SessionModeState(
            current_mode_id=self.session.policy.mode, available_modes=modes
        )

    def cancel(self) -> None:
        self._interrupt.set()
        self.session.interrupt()

    async def answer(self, blocks: Sequence[object]) -> bool:
        """True if it was cancelled."""
        if self._is_answering:
            raise TuiAgentError("A prompt is still being answered. Cancel it, or wait.")
        self._is_answering, self._interrupt = True, Interrupt()
        try:
            await asyncio.to_thread(self._answer, blocks)
        finally:
            self._is_answering = False
        return self._interrupt.is_set

    def _answer(self, blocks: Sequence[object]) -> None:
        session = self.session
        text, context, images = _understood(blocks)
        try:
            if not self._run_command(text):
                expansion = f"{text}\n\n{context}" if context else ""
                session.queue.put(text, images=images, expansion=expansion)
            if len(session.queue):
                session.run(interrupt=self._interrupt)
        finally:
            session.queue.clear()  # what was cancelled must not go with the next prompt

    def _commands(self) -> dict[str, commands.SessionCommand]:
        known = commands.commands_of(self.session, reserved=[_MODEL.name]) | {_MODEL.name: _MODEL}
        return {name: each for name, each in known.items() if name not in _THE_CLIENTS_OWN}

    def _run_command(self, line: str) -> bool:
        """False if it is a message after all."""
        if not re.match(r"/\w", line):
            return False
        try:
            match commands.run(self.session, *commands.find(line, self._commands())):
                case str(text):
                    self._say(text)
                case commands.Pick(title, choices):
                    self._say(f"{title}: {', '.join(value for value, _, _ in choices)}")
                case TakeBack() as wish:
                    outcome = self.session.take_back(wish, self)
                    self._say("\n".join([outcome.summary, *outcome.remarks]))
        except commands.UnknownCommand:
            return False
        except Cancelled as reason:
            self._say(str(reason) or "Nothing was changed.")
        except Interrupted:
            self._say("Nothing was changed.")
        except TuiAgentError as error:
            self._say(str(error))
        return True

    def replay(self) -> None:
        self._is_replaying = True
        try:
            for event in replay(self.session.branch):
                self._report(event)
        finally:
            self._is_replaying = False

    def _report(self, event: events.Event) -> None:
        match event:
            case events.MessageDelivered() if self._is_replaying:
                self._send(schema.UserMessageChunk(content=_block(event.text)))
            case events.TextStreamed():
                self._send(schema.AgentMessageChunk(content=_block(event.text)))
            case events.ReasoningStreamed():
                self._send(schema.AgentThoughtChunk(content=_block(event.text)))
            case events.CallStarted():
                self._send(self._started(event))
            case events.CallOutput():
                tail = (self._outputs.get(event.call, "") + event.text)[-_LIVE_CHARS:]
                self._outputs[event.call] = tail
                shown = _text(fenced(tail))
                self._send(schema.ToolCallProgress(tool_call_id=str(event.call), content=shown))
            case events.CallFinished():
                self._send(self._finished(event))
            case events.ContextMeasured(tokens, int(window)):
                spent = self.session.conversation.usage().cost
                cost = None if spent is None else schema.Cost(amount=spent, currency="USD")
                self._send(schema.UsageUpdate(used=tokens, size=window, cost=cost))
            case events.Retrying():
                self._say(f"{event.reason} Trying again in {event.seconds:g} s.")
            case events.CoverageChanged(problem=str(problem)):
                self._say(f"Commands cannot be undone here, as {problem}. File edits can.")
            case events.Notice():
                self._say(event.text)

    def _started(self, event: events.CallStarted) -> schema.ToolCallStart:
        title = headline(f"{'↳ ' if event.parent else ''}{event.tool} {event.summary}", 200)
        self._titles[event.call] = title
        path, folder = event.arguments.get("path"), self.session.workspace.working_dir
        places = [os.path.normpath(folder / encodable(path))] if isinstance(path, str) else []
        return schema.ToolCallStart(
            tool_call_id=str(event.call),
            title=title,
            kind=_KINDS.get(event.tool, "other"),
            status="in_progress",
            locations=[schema.ToolCallLocation(path=each) for each in places],
            raw_input=event.arguments,
        )

    def _finished(self, event: events.CallFinished) -> schema.ToolCallProgress:
        self._titles.pop(event.call, None)
        self._outputs.pop(event.call, None)
        said = "\n".join(
            [event.text, *(f"Not covered by undo: {gap}" for gap in event.not_covered)]
        )
        content = _text(fenced(said)) if said.strip() else []
        if event.file_effects:
            content = self._diffs(diffs_of(self.session.store, event.file_effects)) + content
        return schema.ToolCallProgress(
            tool_call_id=str(event.call),
            status="completed" if event.ok else "failed",
            content=content,
        )

    def _diffs(self, diffs: Sequence[FileDiff]) -> Content:
        content: Content = []
        for diff in diffs[:_MOST_DIFFS]:
            path = encodable(str(self.session.workspace.root / diff.path))
            sides = (diff.old, diff.new)
            if diff.problem or any(len(s) > _MOST_DIFF_BYTES or is_binary(s) for s in sides):
                content += _text(f"{path} changes, and is not text of a size to show.")
            elif diff.before.hash or diff.after.hash:
                old = None if diff.before.kind is Kind.ABSENT else decode(diff.old)
                content.append(
                    schema.FileEditToolCallContent(
                        path=path, old_text=old, new_text=decode(diff.new)
                    )
                )
        more = len(diffs) - _MOST_DIFFS
        return content + (_text(f"And {counted(more, 'more path')}.") if more > 0 else [])

    def _say(self, text: str) -> None:
        """Ours, set apart from the model's words and kept from being read as Markdown."""
        text = fenced(self.session.secrecy.clean(text))
        self._send(schema.AgentMessageChunk(content=_block(f"\n\n{text}\n\n")))

    def _send(self, update: Any) -> None:
        with contextlib.suppress(Interrupted, ConnectionError):  # the client has gone
            sending = self._client.session_update(session_id=self.id, update=update)
            wait_on(self._loop, sending, self._closing)

    def _ask(
        self, call: str, title: str, content: Content, options: Iterable[Option], stop: Interrupt
    ) -> str | None:
        asking = self._client.request_permission(
            session_id=self.id,
            tool_call=schema.ToolCallUpdate(tool_call_id=call, title=title, content=content),
            options=[
                schema.PermissionOption(option_id=id, name=name, kind=kind)
                for id, name, kind in options
            ],
        )
        with contextlib.suppress(RequestError):  # a client that cannot ask has not allowed it
            outcome = wait_on(self._loop, asking, stop).outcome
            return outcome.option_id if isinstance(outcome, schema.AllowedOutcome) else None
        return None

    def _approve(self, question: Question, interrupt: Interrupt) -> Answer:
        action = question.action
        options: list[Option] = [("once", "Allow", "allow_once")]
        if question.rule:
            options.append(("always", f"Always allow {headline(question.rule)}", "allow_always"))
        options.append(("deny", "Deny", "reject_once"))
        shown = _text(fenced(action.details or action.subject))
        content = self._diffs([action.diff]) if action.diff else shown
        content += _text("\n".join(filter(None, [action.outside, action.risk, question.warning])))
        title = self._titles.get(question.call, headline(action.subject))
        chosen = self._ask(str(question.call), title, content, options, interrupt)
        always = question.rule if chosen == "always" else None
        return Answer(allow=chosen in ("once", "always"), always=always)

    def _choose(self, title: str, content: Content, options: Sequence[Option]) -> str:
        """A question of our own, as a call. A client that allows everything takes the first
        option, so that one must never drop the user's work."""
        call, title = f"take-back-{os.urandom(4).hex()}", encodable(title)
        self._send(schema.ToolCallStart(tool_call_id=call, title=title, kind="edit"))
        offered: list[Option] = [*options, ("cancel", "Cancel", "reject_once")]
        chosen = None
        try:
            chosen = self._ask(call, title, content, offered, self._interrupt)
        finally:
            is_settled = chosen in [id for id, _, _ in options]
            status: schema.ToolCallStatus = "completed" if is_settled else "failed"
            self._send(schema.ToolCallProgress(tool_call_id=call, status=status))
        if chosen is None or not is_settled:
            raise Cancelled
        return chosen

    def _dare(self, title: str, reasons: Iterable[object], options: Sequence[Option]) -> str:
        content = _text(fenced("\n".join(map(str, reasons))))
        chosen = self._choose(title, content, [("stop", "Change nothing", "allow_once"), *options])
        if chosen == "stop":
            self._say("\n".join(map(str, reasons)))
            raise Cancelled
        return chosen

    def confirm_project(self, plan: Plan) -> None:
        self._dare(plan.title, [plan.doubt], [("yes", "It is this project's", "allow_once")])

    def weigh_git(self, plan: Plan) -> bool:
        run: Option = ("run", f"Run {encodable(plan.git_command)} first", "allow_once")
        regardless: Option = ("go", "Go on regardless", "allow_once")
        options = [run, regardless] if plan.git_command else [regardless]
        reasons = [*map(str, plan.git), *filter(None, [plan.git_safeguard])]
        if not plan.git_stops:
            told = _text(fenced("\n".join(reasons)))
            return self._choose(plan.title, told, options[::-1]) == "run"
        return self._dare(f"{plan.title}: git is in the way", reasons, options) == "run"

    def pick(self, plan: Plan, ticked: Mapping[str, bool]) -> Mapping[str, bool]:
        going = [path for path in ticked if ticked[path]]
        content = self._diffs(diffs_of_plan(self.session.store, plan, going))
        content += _text("\n".join(f"Cannot be taken back: {gap}." for gap in plan.not_covered))
        options: list[Option] = [("go", f"Take back {counted(len(going), 'path')}", "allow_once")]
        if left := [path for path in ticked if not ticked[path]]:
            content += _text(fenced("\n".join(["These stay, as they may be yours:", *left[:50]])))
            options.append(("all", f"Take back all {len(ticked):,}", "allow_once"))
        chosen = self._choose(plan.title, content, options)
        return dict.fromkeys(ticked, True) if chosen == "all" else ticked

    def settle(
        self, plan: Plan, files: Sequence[PlannedFile], author: str, *, again: bool
    ) -> Mapping[str, Resolution]:
        answers = {}
        for file in files:
            assert file.conflict is not None
            options: list[Option] = [
                (Choice.MERGE, f"Merge: take out only {author}'s change", "allow_once"),
                (Choice.KEEP, "Keep the file as it is", "allow_once"),
                (Choice.OVERWRITE, "Overwrite it; /redo returns this version", "allow_once"),
            ]
            title = f"{plan.title}: {file.path} has changed since"
            content = self._diffs([file.conflict.other_change])
            offered = options if file.conflict.merges_cleanly else options[1:]
            answers[file.path] = Choice(self._choose(title, content, offered))
        return answers


def _hint(text: str) -> schema.AvailableCommandInput:
    return schema.AvailableCommandInput(root=schema.UnstructuredCommandInput(hint=text))


def _understood(blocks: Sequence[object]) -> tuple[str, str, list[Image]]:
    """What the user wrote, the text that the editor has added to it, and the images."""
    words, context, images = [], [], []
    for block in blocks:
        match block:
            case schema.TextContentBlock():
                words.append(block.text)
            case schema.ImageContentBlock():
                images.append(_image(block.data))
            case schema.ResourceContentBlock():
                parts = urlsplit(block.uri)
                is_file = parts.scheme == "file"
                words.append(f' @"{url2pathname(parts.path)}" ' if is_file else f" {block.uri} ")
            case schema.EmbeddedResourceContentBlock(resource=schema.TextResourceContents() as it):
                words.append(f" {it.uri} ")
                context.append(f"{it.uri}:\n{fenced(it.text)}")
            case schema.EmbeddedResourceContentBlock(resource=schema.BlobResourceContents() as it):
                images.append(_image(it.blob))
            case _:
                raise TuiAgentError("Only text, images and files can be sent.")
    return "".join(words).rstrip() or "[An image]" * bool(images), "\n\n".join(context), images


def _image(encoded: str) -> Image:
    try:
        return prepare_image(base64.b64decode(encoded))
    except ValueError as error:
        raise TuiAgentError("An image is not valid base64.") from error
