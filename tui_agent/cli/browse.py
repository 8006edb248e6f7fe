"""`effects`, `log`, `diff`, `show` and `gc`."""

import argparse
import json
import sys
from typing import Any

from tui_agent.agent.settings import load_settings
from tui_agent.cli.output import DONE, FAILED, complain, say
from tui_agent.cli.place import latest, opened_store
from tui_agent.history.log import timeline
from tui_agent.history.log.diffs import diffs_of
from tui_agent.history.log.records import FileEffect, Standing, ToolCallRecord, Turn
from tui_agent.history.log.words import change_line, effects_lines, headline, local_minute, tally
from tui_agent.history.store import blobs
from tui_agent.history.store.database import Store
from tui_agent.history.write.prune import prune
from tui_agent.printable import counted
from tui_agent.text.decoding import decode
from tui_agent.text.patch import readable_patch
from tui_agent.workspace.disk import MEGABYTE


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


def _fate(turn: Turn, on_branch: bool) -> str:
    undone = [effect.standing is Standing.UNDONE for effect in turn.file_effects]
    if not on_branch:
        return " (undone)" if all(undone) else " (messages undone)"
    if any(undone):
        return " (files undone)" if all(undone) else " (files partly undone)"
    return ""


def diff(arguments: argparse.Namespace) -> int:
    with opened_store(arguments) as store:
        turn = timeline.turn(store, arguments.turn) if arguments.turn else _current_turn(store)
        diffs = diffs_of(store, turn.file_effects)
        if not diffs:
            complain(f"Turn {turn.id} changed no files.")
            return FAILED
        for each in diffs:
            say(readable_patch([each]), end="")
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
    freed, left = pruned.bytes_freed / MEGABYTE, pruned.bytes_left / MEGABYTE
    say(f"Dropped {counted(pruned.turns, 'turn')} and freed {freed:.1f} MB. {left:.1f} MB remain.")
    return DONE
