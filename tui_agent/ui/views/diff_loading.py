"""The slow half of the diff view, which runs in a thread."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tui_agent.errors import TuiAgentError
from tui_agent.ui.views.diff_outline import DiffOutline

if TYPE_CHECKING:
    from tui_agent.history.file_diff import FileDiff


@dataclass(frozen=True, eq=False)
class Request:
    title: str
    diffs: "Sequence[FileDiff]"
    index: int = 0
    from_end: bool = False
    terse: bool = False

    def load(self) -> tuple[DiffOutline | str, int]:
        """The file, or a message in its place, and how many files there are."""
        from tui_agent.ui.views.file_changes import FileChanges

        total = 0
        try:
            if not (total := len(self.diffs)):
                return "No changes", total
            changes = FileChanges(self.diffs[self.index])
            return DiffOutline(changes, total - self.index - 1, headed=not self.terse), total
        except TuiAgentError as error:
            return f"Cannot show the changes: {error}", total

    def patch(self) -> str:
        from tui_agent.history.patch import git_patch

        try:
            return git_patch(self.diffs).decode()
        except UnicodeDecodeError:
            raise TuiAgentError(
                "This patch is not UTF-8, so the clipboard would damage it."
            ) from None
