"""The keys that every line view has."""

from textual.binding import Binding


def key(
    keys: str, name: str, description: str, tooltip: str, *, action: str = "", show: bool = False
) -> Binding:
    """A binding with the id `name`, whose last word is also its action unless one is given."""
    action = action or name.rpartition(".")[2]
    return Binding(keys, action, description, show=show, tooltip=tooltip, id=name)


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
