"""What the user typed and the model has not got, kept across a quit or a kill."""

from tui_agent.history.store import Store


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
