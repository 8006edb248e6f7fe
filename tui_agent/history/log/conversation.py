"""A tree of messages with a head. The bodies are the agent's business."""

import time
from collections.abc import Mapping
from dataclasses import dataclass

from tui_agent.errors import TuiAgentError
from tui_agent.history.log.journal import append_operation
from tui_agent.history.log.records import OperationKind, Origin, UsageTotal
from tui_agent.history.store.blobs import pack, put_packed
from tui_agent.history.store.database import Store
from tui_agent.printable import encodable

_BRANCH = """WITH RECURSIVE branch(id) AS (
    SELECT head FROM conversations WHERE id = ?
    UNION ALL SELECT parent FROM messages JOIN branch USING (id))"""


@dataclass(frozen=True, slots=True)
class ConversationSummary:
    id: int
    updated: float
    turns: int
    first_prompt: str
    name: str | None = None


def list_conversations(store: Store, limit: int = -1) -> list[ConversationSummary]:
    """Those with at least one turn, latest first."""
    rows = store.rows(
        """SELECT c.id, updated, (SELECT count(*) FROM turns WHERE conversation = c.id),
            (SELECT prompt FROM checkpoints WHERE turn =
                (SELECT min(id) FROM turns WHERE conversation = c.id) ORDER BY id LIMIT 1),
            name
        FROM conversations c WHERE EXISTS (SELECT 1 FROM turns WHERE conversation = c.id)
        ORDER BY recency DESC, id DESC LIMIT ?""",
        limit,
    )
    return [ConversationSummary(*row) for row in rows]


def recent_prompts(store: Store, limit: int = 200) -> list[str]:
    """Across conversations, oldest first."""
    rows = store.rows("SELECT prompt FROM checkpoints ORDER BY id DESC LIMIT ?", limit)
    return [prompt for (prompt,) in reversed(rows)]


@dataclass(frozen=True, slots=True)
class Conversation:
    store: Store
    id: int

    @classmethod
    def start(cls, store: Store) -> "Conversation":
        return cls(store, store.insert("conversations", updated=time.time(), owner=store.owner))

    @classmethod
    def latest(cls, store: Store) -> "Conversation | None":
        return next((cls(store, each.id) for each in list_conversations(store, 1)), None)

    @property
    def start_point(self) -> int | None:
        """The point before its first turn, if it has one."""
        sql = """SELECT min(effect_cursor) FROM checkpoints
            WHERE turn = (SELECT min(id) FROM turns WHERE conversation = ?)"""
        point: int | None = self.store.value(sql, self.id)
        return point

    def claim(self) -> None:
        """Only one agent adds to a conversation, and pruning spares it meanwhile."""
        with self.store.write():
            rows = self.store.rows("SELECT owner FROM conversations WHERE id = ?", self.id)
            if not rows:
                raise TuiAgentError(f"There is no conversation {self.id} in this workspace.")
            if rows[0][0] != self.store.owner and self.store.is_alive(rows[0][0]):
                raise TuiAgentError(f"Conversation {self.id} is open in another tui-agent.")
            self._set(owner=self.store.owner, busy=False, awaiting_scan=None)

    def release(self) -> None:
        self._set(owner=None)

    def _set(self, **columns: object) -> None:
        assignments = ", ".join(f"{name} = ?" for name in columns)
        sql = f"UPDATE conversations SET {assignments} WHERE id = ?"
        self.store.rows(sql, *columns.values(), self.id)

    @property
    def name(self) -> str | None:
        name: str | None = self.store.value("SELECT name FROM conversations WHERE id = ?", self.id)
        return name

    def rename(self, name: str) -> None:
        """An empty name takes the name away."""
        self._set(name=encodable(name).strip() or None)

    @property
    def head(self) -> int | None:
        head: int | None = self.store.value("SELECT head FROM conversations WHERE id = ?", self.id)
        return head

    @property
    def key(self) -> str:
        """Names it among those of every project."""
        return f"{self.store.folder.name}-{self.id}"

    def move_head(self, message: int | None) -> None:
        self._set(head=message, updated=time.time())

    @property
    def is_busy(self) -> bool:
        sql = "SELECT owner FROM conversations WHERE id = ? AND busy"
        return self.store.is_alive(self.store.value(sql, self.id))

    def set_busy(self, busy: bool) -> None:
        # Under the lock, so that an undo in another process sees the turn or precedes it.
        with self.store.lock():
            self._set(busy=busy, awaiting_scan=None)

    @property
    def newest_turn(self) -> int | None:
        sql = "SELECT max(id) FROM turns WHERE conversation = ?"
        turn: int | None = self.store.value(sql, self.id)
        return turn

    @property
    def last_take_back(self) -> int | None:
        """The newest undo, redo, revert or rewind since the newest turn began."""
        sql = "SELECT max(id) FROM operations WHERE turn = ? AND call IS NULL"
        operation: int | None = self.store.value(sql, self.newest_turn)
        return operation

    @property
    def head_turn(self) -> int | None:
        turn: int | None = self.store.value("SELECT turn FROM messages WHERE id = ?", self.head)
        return turn

    def begin_turn(self, prompt: str) -> int:
        with self.store.write():
            turn = self.store.insert("turns", conversation=self.id, started=time.time())
            self.add_checkpoint(turn, prompt)
        return turn

    def add_checkpoint(self, turn: int, prompt: str) -> None:
        """It waits for no scan: its operation is a place for what the next one finds."""
        with self.store.write():
            operation = append_operation(self.store, OperationKind.OUTSIDE, (), Origin.USER)
            self.store.insert(
                "checkpoints",
                turn=turn,
                prompt=encodable(prompt),
                message_cursor=self.head,
                effect_cursor=operation,
            )
            self._set(awaiting_scan=operation, updated=time.time())

    def end_turn(self, turn: int) -> None:
        with self.store.write():
            self.store.rows("UPDATE turns SET ended = ? WHERE id = ?", time.time(), turn)
            self._set(awaiting_scan=None)

    def append(self, turn: int, body: bytes, blobs: Mapping[str, bytes] = {}) -> int:
        """`blobs` are what the body refers to, by hash. They last as long as the message."""
        packed = {content_hash: pack(data) for content_hash, data in blobs.items()}
        with self.store.write():
            message = self.store.insert("messages", parent=self.head, turn=turn, body=body)
            put_packed(self.store, packed)
            self.store.many("INSERT INTO attachments VALUES (?, ?)", [(message, h) for h in packed])
            self.move_head(message)
        return message

    def add_usage(
        self,
        turn: int | None,
        input_tokens: int,
        cached_tokens: int,
        output_tokens: int,
        cost: float | None,
    ) -> None:
        """With no turn, it counts only for the conversation."""
        amounts = (input_tokens, cached_tokens, output_tokens, cost)
        with self.store.write():
            self.store.many(
                """INSERT INTO usage VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT DO UPDATE SET
                input_tokens = input_tokens + ?3, cached_tokens = cached_tokens + ?4,
                output_tokens = output_tokens + ?5, cost = coalesce(cost + ?6, cost, ?6)""",
                [(self.id, each, *amounts) for each in {0, turn or 0}],
            )

    def usage(self, turn: int | None = None) -> UsageTotal:
        """Of one turn, or of all on every branch."""
        sql = "SELECT * FROM usage WHERE conversation = ? AND turn = ?"
        rows = self.store.rows(sql, self.id, turn or 0)
        return UsageTotal(*rows[0][2:]) if rows else UsageTotal()

    def branch(self) -> list[tuple[int, int, bytes]]:
        """Id, turn and body of each message from the root to the head."""
        sql = f"{_BRANCH} SELECT id, turn, body FROM messages WHERE id IN branch ORDER BY id"
        return [(id, turn, body) for id, turn, body in self.store.rows(sql, self.id)]

    def turns_on_branch(self) -> frozenset[int]:
        sql = f"{_BRANCH} SELECT DISTINCT turn FROM messages WHERE id IN branch"
        return frozenset(turn for (turn,) in self.store.rows(sql, self.id))


def save_unsent(store: Store, text: str) -> None:
    if text:
        store.rows("INSERT OR REPLACE INTO unsent VALUES (?, ?)", store.owner, text)
    else:
        store.rows("DELETE FROM unsent WHERE owner = ?", store.owner)


def adopt_unsent(store: Store) -> str:
    """Take over what instances that have ended left behind."""
    with store.write():
        rows = store.rows("SELECT owner, text FROM unsent ORDER BY rowid")
        left = [(owner, text) for owner, text in rows if not store.is_alive(owner)]
        store.many("DELETE FROM unsent WHERE owner = ?", [(owner,) for owner, _ in left])
        text = "\n\n".join(text for _, text in left)
        save_unsent(store, text)
    return text
