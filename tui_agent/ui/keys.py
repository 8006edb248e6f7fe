"""The keys that work anywhere on the main screen."""

from dataclasses import replace

from tui_agent.ui.views.keys import key

MAIN_KEYS = (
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
        "Cycle what runs unasked: ask, edits, all.",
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
    replace(
        key(
            "ctrl+c",
            "app.cancel",
            "Cancel",
            "Close a dialog, clear the input or interrupt. Twice: quit.",
        ),
        priority=True,
    ),
)
