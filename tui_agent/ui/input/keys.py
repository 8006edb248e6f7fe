"""The keys of the input and of the strips above it."""

from textual.binding import Binding

from tui_agent.ui.views.keys import key

INPUT_KEYS = (
    key("enter", "input.send", "Send", "Send, or queue for the agent's next gap."),
    key("ctrl+j,shift+enter", "input.new_line", "New line", "Start a new line."),
    key("ctrl+l", "input.send_later", "Send later", "Queue until the turn has ended.", show=True),
    key("up", "input.up", "Up", "Edit the last queued message, or recall an earlier prompt."),
    key("down", "input.down", "Down", "Recall a later prompt."),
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

# Control keys, so that no ordinary typing can ever answer. They work from any pane.
QUESTION_KEYS = tuple(
    Binding(
        keys,
        f"answer('{name}')",
        name,
        False,
        priority=True,
        tooltip=tooltip,
        id=f"question.{name}",
    )
    for keys, name, tooltip in (
        ("ctrl+y", "once", "Allow this one action."),
        ("ctrl+r", "always", "Allow it, and its like from now on."),
        ("ctrl+n", "deny", "Refuse, with a reason for the model."),
    )
)
