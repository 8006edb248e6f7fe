"""`effects`, `log`, `diff`, `blame`, `show` and `gc`."""

import argparse
import json
import sys
from typing import Any

from tui_agent.agent.settings import load_settings
from tui_agent.cli.output import DONE, FAILED, complain, say
from tui_agent.cli.place import latest, opened_store
from tui_agent.errors import TuiAgentError
from tui_agent.history import (
    Diffs,
    FileEffect,
    Operation,
    Role,
    Standing,
    Store,
    ToolCallRecord,
    Turn,
    authors_of,
    blobs,
    cause_of,
    change_line,
    diffs_of,
    diffs_of_trees,
    effects_lines,
    headline,
    local_minute,
    prune,
    tally,
    timeline,
)
from tui_agent.printable import counted
from tui_agent.text.decoding import decode, is_binary
from tui_agent.text.patch import readable_patch
from tui_agent.text.versions import Kind
from tui_agent.workspace.disk import MEGABYTE, Disk


def _current_turn(store: Store) -> Turn:
    turn = latest(store).current_turn()
    assert turn is not None  # the latest conversation is one that has a turn
    return turn


def effects(arguments: argparse.Namespace) -> int:
    with opened_store(arguments) as store:
        turn = _current_turn(store)
    if arguments.json:
        print(json.dumps([_call_json(call) for call in turn.calls], indent=2))
    else:
        say("\n".join(effects_lines(turn)))
    return DONE


def _call_json(call: ToolCallRecord) -> dict[str, Any]:
    try:
        arguments = json.loads(call.arguments)
    except (ValueError, RecursionError):
        arguments = call.arguments
    return {
        "id": call.id,
        "turn_id": call.turn_id,
        "parent": call.parent,
        "tool": call.tool,
        "arguments": arguments,
        "status": call.status,
        "reversibility": call.reversibility,
        "file_effects": [_effect_json(effect) for effect in call.file_effects],
        "not_covered": [{"path": gap.path, "reason": gap.reason} for gap in call.uncovered],
    }


def _effect_json(effect: FileEffect) -> dict[str, Any]:
    names = (
        "path",
        "action",
        "before_hash",
        "after_hash",
        "expected_current_hash",
        "origin",
        "standing",
    )
    sides = {"before": effect.before, "after": effect.after}
    return {name: getattr(effect, name) for name in names} | {
        f"{side}_{fact}": getattr(state, fact)
        for side, state in sides.items()
        for fact in ("kind", "mode")
    }


def log(arguments: argparse.Namespace) -> int:
    with opened_store(arguments) as store:
        manager = latest(store)
        turns, on_branch = manager.turns(), manager.conversation.turns_on_branch()
    if arguments.json:
        print(json.dumps([_turn_json(turn, turn.id in on_branch) for turn in turns], indent=2))
        return DONE
    say(f"Conversation {manager.conversation.id}")
    for turn in reversed(turns):
        for operation in reversed(turn.take_backs):
            say(f"  ↩ {operation.title}")
            for effect in operation.file_effects:
                say(f"      {change_line(effect.path, effect.before, effect.after)}")
        when = local_minute(turn.started)
        changes = f"  {tally(turn.file_effects)}".rstrip()
        mark = "●" if turn.id in on_branch else "○"
        fate = _fate(turn, turn.id in on_branch)
        say(f"{mark} {turn.id}  {when}  {headline(turn.prompt, 60)}{changes}{fate}")
    return DONE


def _turn_json(turn: Turn, on_branch: bool) -> dict[str, Any]:
    names = ("id", "conversation", "parent", "prompt", "started", "ended")
    return {name: getattr(turn, name) for name in names} | {
        "on_branch": on_branch,
        "calls": [_call_json(call) for call in turn.calls],
        "take_backs": [_take_back_json(operation) for operation in turn.take_backs],
    }


def _take_back_json(operation: Operation) -> dict[str, Any]:
    effects = [_effect_json(effect) for effect in operation.file_effects]
    return {"kind": operation.kind, "title": operation.title, "file_effects": effects}


def _fate(turn: Turn, on_branch: bool) -> str:
    undone = [effect.standing is Standing.UNDONE for effect in turn.file_effects]
    if not on_branch:
        return " (undone)" if all(undone) else " (messages undone)"
    if any(undone):
        return " (files undone)" if all(undone) else " (files partly undone)"
    return ""


def diff(arguments: argparse.Namespace) -> int:
    with opened_store(arguments) as store:
        diffs, otherwise = _chosen_diffs(store, arguments)
        if not diffs:
            complain(otherwise)
            return FAILED
        for each in diffs:
            say(readable_patch([each]), end="")
    return DONE


def _chosen_diffs(store: Store, arguments: argparse.Namespace) -> tuple[Diffs, str]:
    """With what to say if there are none."""
    span = arguments.span or ()
    if arguments.all:
        effects = timeline.all_effects(latest(store).turns())
        return diffs_of(store, effects), "The conversation has left no file changed."
    if len(span) == 2:
        from tui_agent.session.bisect import point_after

        points = (point_after(latest(store).conversation, number) for number in span)
        return diffs_of_trees(store, *points), "The two trees are the same."
    turn = timeline.turn(store, span[0]) if span else _current_turn(store)
    return diffs_of(store, turn.file_effects), f"Turn {turn.id} changed no files."


def blame(arguments: argparse.Namespace) -> int:
    with opened_store(arguments) as store:
        path = store.workspace.resolve(arguments.path)
        now = Disk(store.workspace.root).read(path)
        if now.state.kind is not Kind.FILE:
            raise TuiAgentError(f"There is no file {arguments.path}.")
        if now.state.is_unread or is_binary(now.data):
            raise TuiAgentError(f"{arguments.path} is binary, unreadable or too large.")
        authors = authors_of(store, path, now.data)
        asked = {author for author in authors if arguments.json and author.role is Role.AGENT}
        causes = {author: cause_of(store, author) for author in asked}
    texts = decode(now.data).replace("\r\n", "\n").split("\n")
    lines = list(enumerate(zip(authors, texts, strict=False), 1))
    if arguments.json:
        records = []
        for number, (author, text) in lines:
            role = {Role.AGENT: "agent", Role.USER: "you"}.get(author.role)
            facts = dict.fromkeys(("turn", "call", "tool", "summary", "prompt"))
            if cause := causes.get(author):
                facts = {"turn": author.turn, "call": author.call, **cause._asdict()}
            records.append({"line": number, "author": role, **facts, "text": text})
        print(json.dumps(records, indent=2))
        return DONE
    width, digits = max((len(a.label) for a in authors), default=0), len(str(len(lines)))
    for number, (author, text) in lines:
        say(f"{author.label:<{width}} {number:>{digits}}  {text}")
    return DONE


def show(arguments: argparse.Namespace) -> int:
    with opened_store(arguments) as store:
        data = blobs.get(store, blobs.find(store, arguments.hash))
    if sys.stdout.isatty():
        say(decode(data).replace("\r\n", "\n"), end="")
    else:
        sys.stdout.buffer.write(data)  # exact, so that it can be redirected into a file
    return DONE


def gc(arguments: argparse.Namespace) -> int:
    with opened_store(arguments) as store:
        pruned = prune(store, load_settings().budgets)
    for remark in pruned.remarks:
        say(remark)
    freed, left = pruned.bytes_freed / MEGABYTE, pruned.bytes_left / MEGABYTE
    say(f"Dropped {counted(pruned.turns, 'turn')} and freed {freed:.1f} MB. {left:.1f} MB remain.")
    return DONE
