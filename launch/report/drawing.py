"""From a selection to a figure."""

from ...shared.errors import InputError
from .curves import build_curves_figure
from .maps import build_map_figure
from .notation import COLUMN_IN, escape_mathematics
from .selection import Selection
from .style import PaperFigure, apply_paper_style

MAX_PANELS = 12
MAX_GROUPS = 12  # There are no more markers.


def draw_selection(
    selection: Selection,
    width_in: float = COLUMN_IN,
    xlabel: str | None = None,
    ylabel: str | None = None,
) -> PaperFigure:
    if not 2 <= width_in <= 20:
        raise InputError(f"--width must be from 2 to 20 inches, not {width_in}")
    count, maximum = (
        (len(selection.series), MAX_PANELS) if selection.y else (len(selection.groups), MAX_GROUPS)
    )
    if count > maximum:
        raise InputError(
            f"that is {count} schemes and settings, and one figure can tell {maximum} apart; "
            "choose with --scheme, --condition or --where"
        )
    with apply_paper_style():
        figure = (
            build_map_figure(selection, width_in)
            if selection.y
            else build_curves_figure([selection], width_in)
        )
        for axes in figure.axes[: len(selection.series) if selection.y else 1]:
            given = {"xlabel": xlabel, "ylabel": ylabel}
            axes.set(
                **{
                    name: escape_mathematics(text)
                    for name, text in given.items()
                    if text is not None
                }
            )
    return figure
