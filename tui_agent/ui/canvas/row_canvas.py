"""A widget that draws a list of rows, and repaints only those that changed."""

from typing import ClassVar

from textual.geometry import Region, Spacing
from textual.strip import Strip
from textual.widget import Widget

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

    def screenful(self, width: int, height: int) -> list[tuple[Row, Look | None]]:
        """Exactly `height` rows."""
        raise NotImplementedError

    @property
    def palette(self) -> Palette:
        return palette_for(self.app)

    def redraw(self) -> None:
        """Ask for `screenful` again. Any number of calls in a row cost one."""
        if not self._stale:
            self._stale = True
            self.check_idle()

    def on_idle(self) -> None:
        if self._stale:
            self._update_strips()

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self.redraw()

    def render_lines(self, crop: Region) -> list[Strip]:
        width, height = self.size
        if not self._painter or (width, height) != (self._painter.surface.width, len(self._strips)):
            self._update_strips()
        outer = self.outer_size
        if (width, height) == outer:
            strips = list(self._strips[crop.y : crop.bottom])
        elif self.styles.gutter == _LEFT_EDGE_ONLY:
            strips = self._with_left_edge()[crop.y : crop.bottom]
        else:
            return super().render_lines(crop)  # only Textual can draw borders and padding
        if crop.width == outer.width:
            return strips
        return [strip.crop(crop.x, crop.right) for strip in strips]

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

    def _update_strips(self) -> None:
        width, height = self.size
        if not (width and height):
            self._painter, self._strips = None, ()
            return
        surface = Surface(width, self.palette, self.background_colors[1], self.get_line_filters())
        if not self._painter or self._painter.surface != surface:
            self._painter = Painter(surface)
        self._stale = False
        before = self._strips
        self._strips = tuple(self._painter.paint(self.screenful(width, height)))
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
