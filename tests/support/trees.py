"""Comparing the record's trees with real ones."""

from tui_agent.history.log.trees import tree_at
from tui_agent.history.store import blobs
from tui_agent.interrupt import Interrupt
from tui_agent.text.versions import Kind


def look(project):
    """As at a checkpoint, but once the baseline is ready."""
    project.recorder.wait_until_ready(Interrupt())
    project.recorder.outside_changes(look=True)
    project.recorder.wait_until_ready(Interrupt())


def recorded_tree(store, point):
    """In the form of `project.tree()`."""

    def entry(state):
        data = blobs.get(store, state.hash)
        if state.kind is Kind.SYMLINK:
            return "symlink", data.decode(errors="surrogateescape")
        return ("file", state.mode, data) if state.kind is Kind.FILE else ("folder", state.mode)

    return {path: entry(state) for path, state in tree_at(store, point).states.items()}
