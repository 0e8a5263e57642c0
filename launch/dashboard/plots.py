"""Small Braille plots that fill a given number of cells."""

import math
from statistics import fmean

import plotille
from rich.text import Text

from ...shared.roles import BLIND, BOB
from ..terminal import escape_control_characters

Curve = list[tuple[float, float]]
_EVE_STYLES = ("red", "magenta", "yellow", "blue")
_AXIS = 5


def _render_cells(
    width: int, height: int, curve: Curve, box: tuple[float, ...], joined: bool
) -> list[str]:
    left, right, bottom, top = box
    canvas = plotille.Canvas(width, height, 0, 0, 2 * width, 4 * height)

    def scale_point(x: float, y: float) -> tuple[float, float]:
        across = (x - left) / (right - left or 1)
        up = (y - bottom) / (top - bottom or 1)
        return min(max(across, 0), 1) * (2 * width - 1), min(max(up, 0), 1) * (4 * height - 1)

    dots = [scale_point(*point) for point in curve]
    for before, here in zip(dots[:1] + dots if joined else dots, dots, strict=False):
        canvas.line(*before, *here)
    return str(canvas.plot()).replace("\u2800", " ").splitlines()


def render_chart(
    curves: dict[str, Curve], width: int, height: int, unit: str, top: float | None = None
) -> list[Text]:
    """Return a line chart, with each curve's name in the right margin beside its last point."""
    curves = {name: _average_groups(curve, width) for name, curve in curves.items() if curve}
    if not curves:
        return [Text("nothing yet", "dim")]
    xs, ys = zip(*(point for curve in curves.values() for point in curve), strict=True)
    names = {n: escape_control_characters(n[: width // 3]) for n in curves}
    rows = max(height - 1, 1)
    columns = max(width - _AXIS - max(map(len, [unit, *names.values()])) - 1, 2)
    bottom = min(*ys, 0)
    top = max(*ys, top or 0.1)
    step = _choose_tick_step(top - bottom, max(rows // 2, 1))
    bottom = step * math.floor(bottom / step)
    top = step * math.ceil(top / step - 1e-9)
    margin: dict[int, Text] = {}
    ends: list[tuple[float, Text]] = []
    grid = [[(" ", "")] * columns for _ in range(rows)]

    def get_row_index(y: float) -> int:
        return int((top - y) / (top - bottom) * (4 * rows - 1) + 0.5) // 4

    for index, (name, curve) in enumerate(curves.items()):
        style = {BOB: "green", BLIND: "dim"}.get(name, _EVE_STYLES[(index - 1) % 4])
        if min(xs) == max(xs):  # A lone dot is hard to see, so one value is drawn as a level.
            curve = [*curve, (xs[0] + 1, curve[0][1])]
        box = min(xs), max(xs), bottom, top
        for row, cells in enumerate(_render_cells(columns, rows, curve, box, True)):
            for column, cell in enumerate(cells):
                if cell != " ":
                    grid[row][column] = cell, style
        ends.append((curve[-1][1], Text(f" {names[name]}", style)))
    # Names keep the order of their curves' ends, each as near its own as the others allow.
    ends = sorted(ends, key=lambda end: -end[0])[:rows]
    row = -1
    for position, (level, label) in enumerate(ends):
        row = min(max(get_row_index(level), row + 1), rows - len(ends) + position)
        margin[row] = label
    ticks = {get_row_index(y): f"{y:g}"[:4].rstrip(".") for y in _list_ticks(bottom, top, step)}
    lines = [
        Text.assemble(
            (f"{ticks[row]:>4}┤" if row in ticks else "    │", "dim"),
            *grid[row],
            margin.get(row, ""),
        )
        for row in range(rows)
    ]
    return [*lines, Text(" " * _AXIS + _format_x_axis(min(xs), max(xs), columns, unit), "dim")]


def _choose_tick_step(span: float, maximum: int) -> float:
    """Return the smallest round step that cuts `span` into at most so many parts."""
    power = 10.0 ** math.floor(math.log10(span / maximum))
    return next(
        factor * power for factor in (1, 2, 5, 10) if factor * power * maximum >= span - 1e-9
    )


def _list_ticks(low: float, high: float, step: float) -> list[float]:
    numbers = range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)
    return [round(number * step, 9) for number in numbers]


def _format_x_axis(low: float, high: float, columns: int, unit: str) -> str:
    """Return the x axis's labels: both ends and, if they fit, round values between them."""
    line = f"{low:.0f}" if low < high else ""
    last = f"{high:.0f}"
    for x in (
        _list_ticks(low, high, _choose_tick_step(high - low, max(columns // 7, 1)))
        if low < high
        else []
    ):
        label = f"{x:g}"
        column = round((x - low) / (high - low) * (columns - 1)) - len(label) // 2
        if len(line) + 1 < column < columns - len(last) - len(label) - 1:
            line = line.ljust(column) + label
    return f"{line}{last.rjust(columns - len(line))} {unit}"


def render_scatter(values: list[float], width: int, height: int) -> list[str]:
    """Return a scatter plot of complex points, given as real and imaginary parts in turn."""
    points = list(zip(values[::2], values[1::2], strict=True))
    return _render_cells(width, height, points, (-2.2, 2.2, -2.2, 2.2), joined=False)


def _average_groups(curve: Curve, maximum: int) -> Curve:
    size = -(-len(curve) // maximum)
    groups = (curve[start : start + size] for start in range(0, len(curve), size))
    return [(group[-1][0], fmean(y for _, y in group)) for group in groups]
