"""The diff view's keys."""

from tui_agent.ui.views.keys import NEXT_MATCH, key

DIFF_KEYS = (
    NEXT_MATCH,  # has `n` only while the search prompt is open
    key("n", "diff.next_hunk", "Next hunk", "Go to the next hunk, or the next file.", show=True),
    key("p", "diff.previous_hunk", "Previous hunk", "Go to the hunk or file before this one."),
    key("r", "diff.revert", "Revert hunk", "Take back the selected hunk.", show=True),
    key("right_square_bracket", "diff.next_file", "Next file", "Show the next file.", show=True),
    key("left_square_bracket", "diff.previous_file", "Previous file", "Show the previous file."),
    key("e", "diff.edit", "Edit", "Open the file at this line in your editor.", show=True),
    key("y", "diff.copy_patch", "Copy patch", "Copy all these changes as a patch for git apply."),
    key("s", "diff.toggle_split", "Side by side", "Switch between unified and side by side."),
    key("z", "diff.toggle_context", "Whole file", "Show or fold all the unchanged lines."),
    key(
        "enter",
        "diff.unfold",
        "Unfold",
        "Show or fold the unchanged lines at the cursor.",
        action="activate",
    ),
)
