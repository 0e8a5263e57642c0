"""Figures that fit a journal's column, and read in greyscale."""

import io
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, override

import matplotlib
from matplotlib.artist import Artist
from matplotlib.figure import Figure

from .notation import COLUMN_IN, escape_mathematics

_COLOURS = ("#000000", "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
_MARKERS = "os^DvPX*<>hp"
_CHARACTERS_PER_IN = 19
_STYLE: dict[Any, Any] = {
    "text.parse_math": True,
    "text.usetex": False,
    "pdf.fonttype": 42,  # Publishers refuse Type 3.
    "font.family": ["STIXGeneral", "DejaVu Sans"],  # Like Times, which IEEE sets.
    "mathtext.fontset": "stix",
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.linewidth": 0.6,
    "axes.axisbelow": True,
    "grid.linewidth": 0.3,
    "grid.color": "0.8",
    "lines.linewidth": 0.9,
    "lines.markersize": 4,
    "lines.markeredgewidth": 0.7,
    "hatch.linewidth": 0.4,
    "savefig.bbox": "standard",
    "savefig.dpi": 300,
    "figure.autolayout": False,
}


@contextmanager
def apply_paper_style() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


class PaperFigure(Figure):
    """It keeps its style when a caller saves it."""

    def __init__(self, width_in: float = COLUMN_IN, height_in: float = 2.3) -> None:
        super().__init__((width_in, height_in), layout="constrained")

    @override
    def savefig(self, *arguments: Any, **options: Any) -> None:
        with apply_paper_style():
            super().savefig(*arguments, **options)

    def encode_image(self, form: str, **options: Any) -> bytes:
        self.savefig(stream := io.BytesIO(), format=form, **options)
        return stream.getvalue()

    def add_legend(self, entries: Sequence[tuple[Artist, str]]) -> None:
        """Add a legend below the axes, and enlarge the figure to hold it."""
        capacity = int(self.get_figwidth() * _CHARACTERS_PER_IN)
        texts = [textwrap.fill(escape_mathematics(text), capacity - 10) for _, text in entries]
        widest = max(len(line) for text in texts for line in text.split("\n"))
        columns = min(max(capacity // (widest + 8), 1), len(entries))
        lines = -(-sum(text.count("\n") + 1 for text in texts) // columns)
        self.set_figheight(self.get_figheight() + 0.14 * lines)
        self.legend(
            [handle for handle, _ in entries],
            texts,
            loc="outside lower center",
            ncols=columns,
            frameon=False,
            handlelength=2.4,
            columnspacing=1.0,
            labelspacing=0.25,
            borderpad=0,
        )


def get_group_style(index: int) -> dict[str, Any]:
    """Return a group's marker and colour. The first marker is larger, so overlaps stay visible."""
    style = {"color": _COLOURS[index % len(_COLOURS)], "marker": _MARKERS[index % len(_MARKERS)]}
    return style if index else {**style, "markersize": 6}
