"""The canvas and the style that all figures share, and their encoding as SVG, PDF or PNG."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from io import BytesIO
from textwrap import fill
from threading import Lock
from typing import Any, Protocol

lazy import matplotlib
lazy from matplotlib.figure import Figure
lazy from matplotlib.font_manager import fontManager
lazy from matplotlib.ticker import MaxNLocator

from tsna_sdk.model.formatting import format_number
from tsna_sdk.model.html import replace_invalid_xml
from tsna_sdk.model.ids import printable

FORMATS = ("svg", "pdf", "png")
# Lengths are in inches. The layouts are computed, since matplotlib's layout engines draw each figure twice.
WIDTH, LINE_HEIGHT, CHARACTER_WIDTH, MARGIN, AXIS_HEIGHT = 6.5, 0.16, 0.078, 0.1, 0.3
MAX_LABEL_CHARACTERS, MAX_TITLE_CHARACTERS = 32, 74
_PNG_DOTS_PER_INCH, _MAX_PNG_PIXELS = 300, 12_000
BLUE, ORANGE, GRAY = "#1f5fa8", "#b85c00", "#555e69"
# For the scripts that matplotlib's own font lacks, on Linux, macOS and Windows.
_FALLBACK_FONTS = (
    *("Noto Sans", "Noto Sans CJK JP", "Noto Sans Devanagari", "Noto Sans Bengali", "Noto Sans Ethiopic"),
    *("Arial Unicode MS", "Microsoft YaHei", "Malgun Gothic", "Nirmala UI", "Ebrima", "Leelawadee UI"),
)
_SETTINGS = {
    "font.size": 9,
    # Users' text is never read as mathematics or as TeX.
    "text.parse_math": False,
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "tsna",
    "pdf.fonttype": 42,
    "savefig.bbox": "standard",
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
}
# Without dates, the same results give the same bytes.
_SAVE_OPTIONS: dict[str, dict[str, Any]] = {
    "svg": {"metadata": {"Date": None}},
    "pdf": {"metadata": {"CreationDate": None}},
    "png": {"pil_kwargs": {"compress_level": 1}},
}
_SETTINGS_LOCK = Lock()


class Plot(Protocol):
    @property
    def caption(self) -> str: ...

    def draw(self) -> Figure: ...


def encode_plot(plot: Plot, formats: Iterable[str]) -> dict[str, bytes]:
    """Draw `plot` once, and return its file's content in each of `formats`."""
    contents = {}
    with _apply_settings():
        figure = plot.draw()
        dots_per_inch = min(_PNG_DOTS_PER_INCH, _MAX_PNG_PIXELS / max(figure.get_size_inches()))
        for name in formats:
            figure.savefig(buffer := BytesIO(), format=name, dpi=dots_per_inch, **_SAVE_OPTIONS[name])
            contents[name] = buffer.getvalue()
    return contents


@contextmanager
def _apply_settings() -> Iterator[None]:
    """Apply the figures' settings, which matplotlib keeps for the whole process, and restore the caller's after."""
    installed_fonts = set(fontManager.get_font_names())
    fonts = ["DejaVu Sans", *(name for name in _FALLBACK_FONTS if name in installed_fonts), "sans-serif"]
    settings: Any = _SETTINGS | {"font.family": fonts}
    with _SETTINGS_LOCK, matplotlib.rc_context(settings), warnings.catch_warnings():
        # A letter that no installed font has is drawn as a box, and stays text in the SVG.
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        yield


def wrap_text(text: str, width: int) -> str:
    return fill(replace_invalid_xml(printable(text)), width)


def count_lines(text: str) -> int:
    return text.count("\n") + 1


def measure_width(texts: Iterable[str]) -> float:
    return CHARACTER_WIDTH * max(len(line) for text in texts for line in text.split("\n"))


class Canvas:
    """A figure on which positions are in inches from the top left corner."""

    def __init__(self, width: float, height: float) -> None:
        self.figure, self._width, self._height = Figure((width, height)), width, height

    def add_text(self, x: float, y: float, text: str, align: str = "left", **style: Any) -> None:
        self.figure.text(x / self._width, 1 - y / self._height, text, ha=align, va="center", **style)

    def add_axes(self, left: float, top: float, width: float, height: float) -> Any:
        """Add axes that have only a horizontal axis."""
        bottom = 1 - (top + height) / self._height
        axes = self.figure.add_axes((left / self._width, bottom, width / self._width, height / self._height))
        axes.spines[["left", "right", "top"]].set_visible(False)
        axes.yaxis.set_visible(False)
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axes.xaxis.set_major_formatter(lambda value, _: format_number(round(value, 12), 7))
        axes.tick_params(labelsize=8)
        return axes
