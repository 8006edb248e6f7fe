"""The timeline's keys. Those shown come in the order in which a narrow footer keeps them."""

from textual.binding import Binding

from tui_agent.ui.views.keys import key


def _ask(keys: str, intent: str, description: str, tooltip: str, *, show: bool = False) -> Binding:
    return key(
        keys, f"timeline.{intent}", description, tooltip, action=f"ask('{intent}')", show=show
    )


TIMELINE_KEYS = (
    _ask("enter,right,l", "diff", "Diff", "Go to the diff of this entry.", show=True),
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
    _ask(
        "r",
        "revert",
        "Revert",
        "Take back this entry's file changes, and keep all later work.",
        show=True,
    ),
    _ask("u", "undo", "Undo", "Take back the files and messages of the latest turn.", show=True),
    _ask(
        "w",
        "rewind",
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
    _ask("U", "redo", "Redo", "Invert the latest undo, revert or rewind.", show=True),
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
        "Show the net diff from this turn to wherever the cursor goes.",
        show=True,
    ),
    _ask("d", "net_diff", "Net diff", "Show the net diff of the whole conversation."),
    _ask("t", "transcript", "Transcript", "Go to this entry's place in the transcript."),
    _ask("e", "edit", "Edit", "Open this file in your editor."),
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
