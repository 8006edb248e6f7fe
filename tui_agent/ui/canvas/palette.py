"""The two themes, and the styles that views draw with."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from rich.style import Style
from textual.app import App
from textual.theme import Theme

# Each name's colour in the dark theme and in the light one.
_COLOURS = {
    "background": ("#16181d", "#fcfcfb"),
    "surface": ("#1d2027", "#f3f4f5"),
    "panel": ("#272b34", "#e6e8ec"),
    "text": ("#d7dae0", "#24292f"),
    "muted": ("#939bab", "#5c6570"),
    "rule": ("#4a5160", "#b4bac3"),
    "blue": ("#82aaff", "#0b5cc4"),
    "purple": ("#c7a0f5", "#7a3fd0"),
    "cyan": ("#72c9d6", "#086a78"),
    "green": ("#93cc80", "#17702f"),
    "yellow": ("#e3b96c", "#855700"),
    "red": ("#f5858f", "#bd2130"),
    "cursor": ("#2a3040", "#e1e9f7"),
    "selection": ("#35507f", "#b9d4fb"),
    "code": ("#20232b", "#f0f1f3"),
    "added_line": ("#192d22", "#e3f7e6"),
    "added_word": ("#235034", "#b0eabb"),
    "removed_line": ("#351e25", "#fdebea"),
    "removed_word": ("#652933", "#f9c3c2"),
}


def _colours(dark: bool) -> dict[str, str]:
    return {name: pair[0 if dark else 1] for name, pair in _COLOURS.items()}


def _theme(name: str, dark: bool) -> Theme:
    colour = _colours(dark)
    return Theme(
        name=name,
        dark=dark,
        primary=colour["blue"],
        secondary=colour["cyan"],
        accent=colour["purple"],
        success=colour["green"],
        warning=colour["yellow"],
        error=colour["red"],
        foreground=colour["text"],
        background=colour["background"],
        surface=colour["surface"],
        panel=colour["panel"],
        variables={
            "text": colour["text"],
            "text-muted": colour["muted"],
            "border": colour["blue"],
            "border-blurred": colour["rule"],
            "footer-key-foreground": colour["blue"],
            "input-selection-background": colour["selection"],
        },
    )


THEMES = (_theme("dark", dark=True), _theme("light", dark=False))


@dataclass(frozen=True, eq=False)
class Palette:
    """Styles add up. Text styles set no background, so they suit any pane, dialog or tint."""

    base: Style  # the foreground under everything; views need not apply it
    text: Style
    strong: Style
    muted: Style
    rule: Style
    accent: Style
    success: Style
    warning: Style
    error: Style
    heading: Style
    link: Style
    inline_code: Style
    code_background: Style
    added_line: Style
    added_word: Style
    removed_line: Style
    removed_word: Style
    cursor: Style
    selection: Style
    match: Style
    syntax: Mapping[str, Style]  # by Pygments token name, such as "Name.Function"


def palette_for(app: App[Any]) -> Palette:
    return build_palette(app.current_theme.dark, app.no_color)


@cache
def build_palette(dark: bool, no_color: bool = False) -> Palette:
    colour = _colours(dark)
    ink = {name: Style(color=value) for name, value in colour.items()}
    tint = {name: Style(bgcolor=value) for name, value in colour.items()}
    bold = Style(bold=True)
    palette = Palette(
        base=ink["text"],
        text=Style.null(),
        strong=bold,
        muted=ink["muted"],
        rule=ink["rule"],
        accent=ink["blue"],
        success=ink["green"],
        warning=ink["yellow"],
        error=ink["red"],
        heading=ink["blue"] + bold,
        link=ink["blue"] + Style(underline=True),
        inline_code=ink["cyan"],
        code_background=tint["code"],
        added_line=tint["added_line"],
        added_word=tint["added_word"] + ink["text"] + bold,
        removed_line=tint["removed_line"],
        removed_word=tint["removed_word"] + ink["text"] + bold,
        cursor=tint["cursor"],
        selection=tint["selection"] + ink["text"],
        match=tint["yellow"] + ink["background"] + bold,
        # Code is never red or green, which would blur what a diff removes and adds.
        syntax={
            "Comment": ink["muted"] + Style(italic=True),
            "Comment.Preproc": ink["purple"],
            "Generic.Deleted": ink["red"],
            "Generic.Heading": ink["blue"] + bold,
            "Generic.Inserted": ink["green"],
            "Generic.Prompt": ink["muted"],
            "Generic.Subheading": ink["blue"],
            "Keyword": ink["purple"],
            "Keyword.Constant": ink["cyan"],
            "Keyword.Type": ink["cyan"],
            "Literal.Number": ink["cyan"],
            "Literal.String": ink["yellow"],
            "Name.Attribute": ink["cyan"],
            "Name.Builtin": ink["cyan"],
            "Name.Class": ink["blue"],
            "Name.Decorator": ink["blue"],
            "Name.Function": ink["blue"],
            "Name.Tag": ink["blue"],
            "Operator.Word": ink["purple"],
        },
    )
    if not no_color:
        return palette
    # Textual turns colours to greys, in which tints all but vanish.
    underlined = Style(bold=True, underline=True)
    return replace(
        palette,
        added_word=underlined,
        removed_word=underlined,
        inline_code=Style(italic=True),
        cursor=palette.cursor + bold,
        selection=ink["text"] + Style(reverse=True),
        match=ink["text"] + underlined + Style(reverse=True),
        syntax={"Keyword": bold, "Comment": palette.syntax["Comment"]},
    )
