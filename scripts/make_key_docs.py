"""Write docs/keys.md from the bindings and the slash commands themselves."""

from pathlib import Path

from tui_agent.ui.commands import BUILT_IN
from tui_agent.ui.help import KEY_GROUPS, keys_label

PAGE = Path(__file__).parents[1] / "docs" / "keys.md"
OPENING = """\
# Keys and commands

<!-- Made by scripts/make_key_docs.py. -->

F1 shows this on screen, and the footer shows the keys of the focused pane. `^T` is Ctrl+T. The
mouse scrolls, clicks and selects, and nothing needs it. To change a key, give its id in the
[settings file](configuration.md):

```toml
[keys]
"main.timeline" = "f2"
"input.new_line" = "ctrl+j,alt+enter"
```

In the input, `/` starts a command, `@` completes a file's path, and `!` runs a shell command, whose
changes are recorded like the agent's.
"""


def table(title, columns, rows):
    lines = [f"## {title}", "", f"| {' | '.join(columns)} |", "|---" * len(columns) + "|"]
    lines += ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in rows]
    return "\n".join(lines) + "\n"


def page():
    commands = [(f"`{each.usage}`", each.description) for each in BUILT_IN.values()]
    parts = [OPENING, table("Commands", ("Command", "Does"), commands)]
    for title, bindings in KEY_GROUPS.items():
        rows = [(f"`{keys_label(each, {})}`", each.tooltip, f"`{each.id}`") for each in bindings]
        parts.append(table(title, ("Keys", "Does", "Id"), rows))
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
