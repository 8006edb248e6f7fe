"""The keys, each declared once. The footer, the help and the manual's page are made from them.

Only the review and the dialogs of a take-back keep their own, which the first paint need not load.
"""

from textual.binding import Binding


def key(
    keys: str,
    name: str,
    description: str,
    tooltip: str,
    *,
    action: str = "",
    show: bool = False,
    priority: bool = False,
) -> Binding:
    """A binding with the id `name`, whose last word is also its action unless one is given."""
    action = action or name.rpartition(".")[2]
    return Binding(
        keys, action, description, show=show, priority=priority, tooltip=tooltip, id=name
    )


def asking_key(
    keys: str, name: str, description: str, tooltip: str, *, show: bool = False
) -> Binding:
    """One whose widget passes it on: `action_ask` is given the last word of `name`."""
    action = f"ask('{name.rpartition('.')[2]}')"
    return key(keys, name, description, tooltip, action=action, show=show)


NEXT_MATCH = key("n", "view.next_match", "Next match", "Go to the next match.", show=True)
SEARCH = key("slash", "view.search", "Search", "Find text in this pane.", show=True)
CLOSE_SEARCH = key(
    "escape", "view.close_search", "Close search", "Close the search prompt.", show=True
)

VIEW_KEYS = (
    key("up,k", "view.up", "Up", "Move up one step.", action="step(-1)"),
    key("down,j", "view.down", "Down", "Move down one step.", action="step(1)"),
    key("pageup", "view.page_up", "Page up", "Scroll up one screen."),
    key("pagedown", "view.page_down", "Page down", "Scroll down one screen."),
    key("home,g", "view.first", "Top", "Go to the start."),
    key("end,G", "view.last", "Bottom", "Go to the end."),
    SEARCH,
    NEXT_MATCH,
    key("N", "view.previous_match", "Previous match", "Go to the previous match."),
    CLOSE_SEARCH,
)

PANE_KEYS = (
    key(
        "plus",
        "panes.enlarge",
        "Enlarge",
        "Give this pane all the room, or share it again.",
        show=True,
    ),
    key("escape", "panes.leave", "Back", "Close the review and return to the input.", show=True),
)

TRANSCRIPT_KEYS = (
    key(
        "enter",
        "transcript.expand",
        "Expand",
        "Show all of this block, or fold it again.",
        action="activate",
        show=True,
    ),
    key("y", "transcript.copy", "Copy", "Copy this block, or this code.", show=True),
)

CLOSE = key("escape", "popup.close", "Close", "Close the dialog.", show=True)
ACCEPT_LINE = key("enter", "entry.accept", "Continue", "Take what is typed.", show=True)
PICKER_KEYS = (
    key("enter", "picker.choose", "Choose", "Take the marked entry.", show=True),
    key("up", "picker.up", "Up", "Mark the entry above.", action="step(-1)"),
    key("down", "picker.down", "Down", "Mark the entry below.", action="step(1)"),
)

MAIN_KEYS = (
    key(
        "ctrl+y",
        "main.accept_plan",
        "Accept plan",
        "After a turn in plan mode: accept the plan, and go on in the earlier mode.",
        show=True,
        priority=True,
    ),
    key(
        "ctrl+t",
        "main.timeline",
        "Timeline",
        "Review the latest turn and its diff.",
        action="command('/timeline')",
        show=True,
    ),
    key("ctrl+o", "main.expand", "Expand", "Show all tool output and reasoning, or fold it again."),
    key(
        "shift+tab",
        "main.approve",
        "Approval",
        "Cycle what runs unasked: auto, plan, ask, edits.",
        action="command('/approve')",
    ),
    key("tab", "main.next_pane", "Next pane", "Move to the next pane.", action="app.focus_next"),
    key("escape", "main.leave_pane", "Input", "Return to the input.", show=True),
    key(
        "ctrl+p",
        "main.palette",
        "Commands",
        "Pick from every command.",
        action="command('/commands')",
        show=True,
    ),
    key(
        "f1",
        "main.help",
        "Help",
        "List every key and command.",
        action="command('/help')",
        show=True,
    ),
)

APP_KEYS = (
    key(
        "ctrl+c",
        "app.cancel",
        "Cancel",
        "Close a dialog, clear the input or interrupt. Twice: quit.",
        priority=True,
    ),
    key("ctrl+z", "app.suspend", "Suspend", "Return to the shell, until fg.", priority=True),
)


INPUT_KEYS = (
    key("enter", "input.send", "Send", "Send, or queue for the agent's next gap."),
    key(
        "ctrl+j,shift+enter",
        "input.new_line",
        "New line",
        "Start a new line. So does Enter after a backslash.",
    ),
    key("ctrl+l", "input.send_later", "Send later", "Queue until the turn has ended.", show=True),
    key("up", "input.up", "Up", "Edit the last queued message, or recall an earlier prompt."),
    key("down", "input.down", "Down", "Recall a later prompt."),
    key("ctrl+r", "input.search", "Search", "Search your earlier prompts."),
    key("ctrl+v,alt+v", "input.paste_image", "Image", "Attach the image in the clipboard."),
    key("ctrl+underscore,ctrl+minus", "input.undo", "Undo", "Take back what you last typed."),
    key("tab", "input.complete", "Complete", "Complete a / command or an @ file.", show=True),
    key("escape", "input.interrupt", "Interrupt", "Interrupt the agent.", show=True),
    key("escape", "input.escape", "Close", "Close the suggestions. Twice when idle: rewind."),
    key("ctrl+g", "input.open_editor", "Editor", "Write the message in $EDITOR."),
    key("pageup", "input.page_up", "Page up", "Scroll the transcript up.", action="page(-1)"),
    key(
        "pagedown", "input.page_down", "Page down", "Scroll the transcript down.", action="page(1)"
    ),
)

QUEUE_KEYS = (
    key(
        "enter,e",
        "queue.edit",
        "Edit",
        "Move this message back to the input.",
        action="activate",
        show=True,
    ),
    key("d,delete", "queue.drop", "Drop", "Remove this message from the queue.", show=True),
    key("h", "queue.hold", "Hold", "Hold it until the turn ends, or release it.", show=True),
)

FINDING_KEYS = tuple(
    key(keys, f"finding.{name}", label, tooltip, action=f"finding('{name}')", show=True)
    for keys, name, label, tooltip in (
        ("f2", "revert", "Revert it", "Revert the change that /bisect found."),
        (
            "f3",
            "hand_over",
            "Hand to agent",
            "Ask the agent to fix it, with the diff and the output.",
        ),
        ("f4", "close", "Close bisect", "Stop the search, or put its finding away."),
    )
)

# Control keys, so that no ordinary typing can ever answer. They work from any pane.
QUESTION_KEYS = tuple(
    key(keys, f"question.{name}", name, tooltip, action=f"answer('{name}')", priority=True)
    for keys, name, tooltip in (
        ("ctrl+y", "once", "Allow this one action."),
        ("ctrl+r", "always", "Allow it, and its like from now on."),
        ("ctrl+n", "deny", "Refuse, with a reason for the model."),
    )
)


BACK_TO_QUESTION = key("escape", "question.back", "Back", "Return to the question.", show=True)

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


TIMELINE_KEYS = (
    asking_key(
        "enter,right,l", "timeline.diff", "Diff", "Go to the diff of this entry.", show=True
    ),
    asking_key(
        "d",
        "timeline.net_diff",
        "Review",
        "Open this turn, or the marked ones, in the review.",
        show=True,
    ),
    key(
        "n",
        "timeline.older",
        "Older turn",
        "Go to the turn before this one.",
        action="step_turn(1)",
        show=True,
    ),
    key(
        "p",
        "timeline.newer",
        "Newer turn",
        "Go to the turn after this one.",
        action="step_turn(-1)",
    ),
    asking_key(
        "r",
        "timeline.revert",
        "Revert",
        "Take back this entry's file changes, and keep all later work.",
        show=True,
    ),
    asking_key(
        "u",
        "timeline.undo",
        "Undo",
        "Take back the files and messages of the latest turn.",
        show=True,
    ),
    asking_key(
        "w",
        "timeline.rewind",
        "Rewind",
        "Go back to before this turn, or to the end of an undone one.",
        show=True,
    ),
    key(
        "space",
        "timeline.fold",
        "Fold",
        "Show or hide what is under this entry.",
        action="activate",
        show=True,
    ),
    asking_key(
        "U", "timeline.redo", "Redo", "Invert the latest undo, revert or rewind.", show=True
    ),
    key(
        "slash",
        "timeline.filter",
        "Filter",
        "List only the entries with this path or text.",
        action="search",
        show=True,
    ),
    key(
        "f",
        "timeline.file_history",
        "File history",
        "List this file's changes across all turns.",
        show=True,
    ),
    key(
        "m",
        "timeline.mark",
        "Mark",
        "Compare from this turn to wherever the cursor goes, on any branch.",
        show=True,
    ),
    asking_key(
        "t", "timeline.transcript", "Transcript", "Go to this entry's place in the transcript."
    ),
    asking_key("e", "timeline.edit", "Edit", "Open this file in your editor."),
    key("a", "timeline.all_calls", "All calls", "List or hide the calls that changed nothing."),
    key("left,h", "timeline.out", "Out", "Fold this entry, or go to the one that holds it."),
    key(
        "escape",
        "timeline.reset",
        "Clear",
        "Drop the filter, the file history or the mark.",
        show=True,
    ),
)

BACK_TO_TIMELINE = key("left,h", "diff.timeline", "Timeline", "Return to the timeline.", show=True)
