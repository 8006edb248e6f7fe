"""Reading the log back as turns, calls and effects. Statuses follow from it."""

import os
from collections import defaultdict
from collections.abc import Sequence

from tui_agent.errors import TuiAgentError
from tui_agent.history.log.records import (
    AuthoredEffect,
    Checkpoint,
    FileEffect,
    Mark,
    Operation,
    OperationKind,
    Origin,
    Reversibility,
    Standing,
    Status,
    ToolCallRecord,
    Turn,
    Uncovered,
)
from tui_agent.history.store.database import Row, Store, state_from

STANDING_OF_EFFECT = """coalesce(
    (SELECT standing FROM marks WHERE effect = e.id ORDER BY operation DESC LIMIT 1), 'applied')"""
_EFFECT_COLUMNS = f"e.*, {STANDING_OF_EFFECT}"
_CALL_COLUMNS = """turn, id, tool, arguments, summary, status, reversibility,
    parent, started, ended, effect_cursor"""
_UNCOVERED = "uncovered u LEFT JOIN consumed USING (call, path)"
_IN_TURNS = "IN (SELECT id FROM turns WHERE conversation = ? AND id BETWEEN ? AND ?)"
_NO_END = 2**62


def _effect(row: Row) -> FileEffect:
    before, after = state_from(row[4:8]), state_from(row[8:12])
    path, origin, standing = os.fsdecode(row[2]), Origin(row[3]), Standing(row[14])
    return FileEffect(row[0], row[1], path, before, after, origin, standing, row[12], row[13])


def _grouped(rows: list[Row]) -> defaultdict[int, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[row[0]].append(row[1:])
    return groups


def turns(store: Store, conversation: int, first: int = 0, last: int = _NO_END) -> list[Turn]:
    """A conversation's turns on every branch, oldest first."""

    def rows(sql: str) -> list[Row]:
        return store.rows(sql.format(turns=_IN_TURNS), conversation, first, last)

    # Turns are read first, so a write from another thread can only add to what they hold.
    found = rows(
        """SELECT t.id, t.started, t.ended, (SELECT max(id) FROM messages WHERE turn = t.id)
        FROM turns t WHERE t.id {turns} ORDER BY t.id"""
    )
    checkpoints = _grouped(
        rows(
            """SELECT c.turn, prompt, message_cursor, effect_cursor, m.turn FROM checkpoints c
            LEFT JOIN messages m ON m.id = message_cursor WHERE c.turn {turns} ORDER BY c.id"""
        )
    )
    calls = _grouped(rows(f"SELECT {_CALL_COLUMNS} FROM calls WHERE turn {{turns}} ORDER BY id"))
    uncovered = _grouped(
        rows(f"""SELECT u.*, became FROM {_UNCOVERED}
            WHERE u.call IN (SELECT id FROM calls WHERE turn {{turns}})""")
    )
    operations = _grouped(
        rows(
            """SELECT turn, id, kind, title, call, inverts, head_before, head_after, files_left_of
            FROM operations WHERE turn {turns} ORDER BY id"""
        )
    )
    effects: defaultdict[int, list[FileEffect]] = defaultdict(list)
    for row in rows(
        f"""SELECT {_EFFECT_COLUMNS} FROM effects e JOIN operations o ON o.id = e.operation
        WHERE o.turn {{turns}} ORDER BY e.id"""
    ):
        effects[row[1]].append(_effect(row))

    def assemble(turn: int, started: float, ended: float | None, last_message: int | None) -> Turn:
        points = tuple(Checkpoint(turn, *row[:3]) for row in checkpoints[turn])
        by_call: defaultdict[int, list[FileEffect]] = defaultdict(list)
        take_backs = []
        for number, kind, title, call, inverts, before, after, left in operations[turn]:
            if call is None:
                fields = (title, call, inverts, before, after, left, tuple(effects[number]))
                take_backs.append(Operation(number, OperationKind(kind), *fields))
            else:
                by_call[call] += effects[number]
        records = []
        cursor = points[0].effect_cursor
        for row in calls[turn]:
            records.append(_call(turn, row, by_call[row[0]], uncovered[row[0]], cursor))
            cursor = max(cursor, records[-1].effect_cursor)
        cursor = max(cursor, points[-1].effect_cursor)
        end = Checkpoint(turn, "", last_message or points[0].message_cursor, cursor)
        parent = checkpoints[turn][0][3]
        made = (tuple(records), tuple(take_backs))
        return Turn(turn, conversation, started, parent, points, end, *made, ended)

    return [assemble(*row) for row in found]


def _call(
    turn: int, row: Row, effects: list[FileEffect], uncovered: list[Row], point_before: int
) -> ToolCallRecord:
    number, tool, arguments, summary, outcome, reversibility, parent, started, ended, point = row
    if point is None:  # it is running, was cut short, or is of format 1
        point = max((effect.operation for effect in effects), default=point_before)
    standings = {effect.standing for effect in effects}
    status = Status(outcome)
    if standings == {Standing.UNDONE}:
        status = Status.UNDONE
    elif Standing.REDONE in standings and status is not Status.FAILED:
        status = Status.REDONE
    gaps = tuple(
        Uncovered(os.fsdecode(path), reason, None if became is None else os.fsdecode(became))
        for path, reason, became in uncovered
    )
    fields = (
        status,
        Reversibility(reversibility),
        tuple(effects),
        gaps,
        parent,
        started,
        ended,
        point,
    )
    return ToolCallRecord(number, turn, tool, arguments, summary, *fields)


def turn(store: Store, number: int) -> Turn:
    conversation = None
    if 0 < number < _NO_END:
        conversation = store.value("SELECT conversation FROM turns WHERE id = ?", number)
    if conversation is None:
        raise TuiAgentError(f"There is no turn {number} in this workspace's history.")
    return turns(store, conversation, number, number)[0]


def all_effects(of_turns: Sequence[Turn]) -> list[FileEffect]:
    """What their calls and their take-backs wrote, in the order it happened."""
    effects = [effect for each in of_turns for effect in each.file_effects]
    effects += [e for each in of_turns for op in each.take_backs for e in op.file_effects]
    return sorted(effects, key=lambda effect: effect.id)


def call(store: Store, number: int) -> ToolCallRecord:
    turn_id, *row = store.rows(f"SELECT {_CALL_COLUMNS} FROM calls WHERE id = ?", number)[0]
    sql = f"""SELECT {_EFFECT_COLUMNS} FROM effects e JOIN operations o ON o.id = e.operation
        WHERE o.turn = ? AND o.call = ? ORDER BY e.id"""
    effects = [_effect(each) for each in store.rows(sql, turn_id, number)]
    uncovered = store.rows(f"SELECT path, reason, became FROM {_UNCOVERED} WHERE call = ?", number)
    start = store.value("SELECT min(effect_cursor) FROM checkpoints WHERE turn = ?", turn_id)
    return _call(turn_id, tuple(row), effects, uncovered, start)


def effects_on(store: Store, path: str, conversations: Sequence[int]) -> list[FileEffect]:
    sql = f"""SELECT {_EFFECT_COLUMNS} FROM effects e
        JOIN operations o ON o.id = e.operation JOIN turns t ON t.id = o.turn
        WHERE e.path = ? AND +t.conversation IN (?, ?) ORDER BY e.id"""
    rows = store.rows(sql, os.fsencode(path), conversations[0], conversations[-1])
    return [_effect(row) for row in rows]


def authored_effects(
    store: Store, path: str, after: int = 0, until: int = _NO_END
) -> list[AuthoredEffect]:
    """Everyone's changes to a path between two points, oldest first.

    Where one does not start as the last ended, what came between was pruned or is of format 1.
    """
    sql = f"""SELECT {_EFFECT_COLUMNS}, o.kind, coalesce(o.turn, c.turn), c.id FROM effects e
        JOIN operations o ON o.id = e.operation LEFT JOIN calls c ON c.id = o.call
        WHERE e.path = ? AND e.operation > ? AND e.operation <= ? AND e.origin != 'recovery'
        ORDER BY e.operation"""
    rows = store.rows(sql, os.fsencode(path), after, until)
    return [AuthoredEffect(_effect(row), OperationKind(row[15]), *row[16:]) for row in rows]


def taken_back_since(store: Store, point: int) -> dict[str, int]:
    """The latest take-back of each path that has had one."""
    sql = """SELECT path, max(operation) FROM effects INDEXED BY effects_by_operation
        WHERE operation > ? AND origin = 'take_back' GROUP BY path"""
    return {os.fsdecode(path): latest for path, latest in store.rows(sql, point)}


def title_of(store: Store, operation: int) -> str:
    return str(store.value("SELECT title FROM operations WHERE id = ?", operation))


def marks_on(store: Store, path: str) -> list[tuple[int, int, Standing]]:
    """Operation, effect and new standing, oldest first."""
    sql = """SELECT m.operation, m.effect, m.standing FROM effects e
        JOIN marks m ON m.effect = e.id WHERE e.path = ? ORDER BY m.operation"""
    return [(op, effect, Standing(to)) for op, effect, to in store.rows(sql, os.fsencode(path))]


def marks_reversed(store: Store, operation: int) -> list[Mark]:
    """The marks that would put back the standings that `operation` changed."""
    sql = f"""SELECT e.id, e.path, {STANDING_OF_EFFECT}, m.previous FROM marks m
        JOIN effects e ON e.id = m.effect WHERE m.operation = ?"""
    return [
        Mark(effect, os.fsdecode(path), Standing(now), Standing(then))
        for effect, path, now, then in store.rows(sql, operation)
    ]
