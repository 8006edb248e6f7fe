"""A widget that draws a list of rows, and repaints only those that changed."""

from collections.abc import Sequence
from typing import ClassVar

from textual.filter import ANSIToTruecolor
from textual.geometry import Region, Spacing
from textual.strip import Strip
from textual.widget import Widget

from tui_agent.ui.canvas.direct import DirectPainter
from tui_agent.ui.canvas.painter import Look, Painter, Surface
from tui_agent.ui.canvas.palette import Palette, palette_for
from tui_agent.ui.canvas.rows import Row

_LEFT_EDGE_ONLY = Spacing(0, 0, 0, 1)


class RowCanvas(Widget):
    """Its size comes from CSS alone, so new content never makes Textual lay the screen out."""

    ALLOW_SELECT: ClassVar[bool] = False  # Textual's selection would copy gutters and padding
    DEFAULT_CSS = "RowCanvas { width: 1fr; height: 1fr; }"

    _painter: Painter | None = None
    _strips: tuple[Strip, ...] = ()
    _edged: tuple[tuple[Strip, ...], list[Strip]] | None = None  # without and with the edge
    _stale = True
    _palette: Palette | None = None  # as of the last change of styles
    _has_new_styles = True
    _direct: DirectPainter | None = None

    def screenful(self, width: int, height: int) -> list[tuple[Row, Look | None]]:
        """Exactly `height` rows."""
        raise NotImplementedError

    @property
    def palette(self) -> Palette:
        self._palette = self._palette or palette_for(self.app)
        return self._palette

    def redraw(self) -> None:
        """Ask for `screenful` again. Any number of calls in a row cost one."""
        if not self._stale:
            self._stale = True
            if self._direct:
                self._direct.soon(self._draw_directly)
            else:
                self.check_idle()

    def on_mount(self) -> None:
        self._direct = getattr(self.screen, "direct_painter", None)

    def _draw_directly(self) -> None:
        try:
            if self._stale and self.is_running:
                self._update_strips(directly=True)
        except Exception:
            self._stale, self._direct = True, None
            self.check_idle()  # it fails again where Textual reports it

    def on_idle(self) -> None:
        if self._stale and not self._direct:
            self._update_strips()

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self._palette, self._has_new_styles = None, True
        self.redraw()

    def render_lines(self, crop: Region) -> list[Strip]:
        width, height = self.size
        if not self._painter or (width, height) != (self._painter.surface.width, len(self._strips)):
            self._update_strips()
        if (whole := self.whole_strips()) is None:
            return super().render_lines(crop)  # only Textual can draw borders and padding
        strips = list(whole[crop.y : crop.bottom])
        if crop.width == self.outer_size.width:
            return strips
        return [strip.crop(crop.x, crop.right) for strip in strips]

    def whole_strips(self) -> Sequence[Strip] | None:
        if not self._painter:
            return None
        size = (self._painter.surface.width, len(self._strips))
        if size == (outer := self.outer_size):
            return self._strips
        is_edged = size == (outer.width - 1, outer.height) and self.styles.gutter == _LEFT_EDGE_ONLY
        return self._with_left_edge() if is_edged else None

    def _with_left_edge(self) -> list[Strip]:
        """A pane beside the transcript is asked for on every frame, changed or not."""
        if not self._edged or self._edged[0] is not self._strips:
            edge = super().render_lines(Region(0, 0, 1, 1))[0]
            known = (
                dict(zip(map(id, self._edged[0]), self._edged[1], strict=True))
                if self._edged
                else {}
            )
            self._edged = (
                self._strips,
                [
                    known.get(id(strip)) or Strip([*edge, *strip], strip.cell_length + 1)
                    for strip in self._strips
                ],
            )
        return self._edged[1]

    def render_line(self, y: int) -> Strip:
        return self._strips[y] if y < len(self._strips) else Strip.blank(self.size.width)

    def _update_strips(self, *, directly: bool = False) -> None:
        width, height = self.size
        if not (width and height):
            self._painter, self._strips = None, ()
            return
        if self._has_new_styles or not self._painter or self._painter.surface.width != width:
            self._has_new_styles = False
            # The palette has no ANSI colours to convert.
            filters = [f for f in self.get_line_filters() if not isinstance(f, ANSIToTruecolor)]
            surface = Surface(width, self.palette, self.background_colors[1], filters)
            if not self._painter or self._painter.surface != surface:
                self._painter = Painter(surface)
        self._stale = False
        before = self._strips
        self._strips = tuple(self._painter.paint(self.screenful(width, height)))
        if self._direct:
            if directly and self._direct.paint(self):
                return
            self._direct.forget(self)
        runs: list[list[int]] = []
        for y, strip in enumerate(self._strips):
            if y < len(before) and strip is before[y]:
                continue
            if runs and runs[-1][1] == y:
                runs[-1][1] += 1
            else:
                runs.append([y, y + 1])
        if runs:
            self.refresh(*[Region(0, top, width, bottom - top) for top, bottom in runs])
