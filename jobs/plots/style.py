"""The look that all plots share."""

from pathlib import Path

import matplotlib
from matplotlib import font_manager
from matplotlib.figure import Figure

from lrmt.jobs import files

TRAINED, DEV, BASELINE = "#1f6fb2", "#d9731a", "#666666"
# DejaVu Sans ships with matplotlib and has ɛ, ɔ, Ɛ and Ɔ. The others add Devanagari where they are installed.
_FONTS = ("DejaVu Sans", "Noto Sans Devanagari", "Lohit Devanagari", "Kohinoor Devanagari")

matplotlib.rcParams.update(
    {
        "font.family": [font for font in _FONTS if font in font_manager.get_font_names()],
        "text.parse_math": False,  # a $ in a sentence is only a $
        "axes.spines.top": False,
        "axes.spines.right": False,
        "legend.frameon": False,
        "figure.constrained_layout.use": True,
    }
)


def save_png(figure: Figure, path: Path) -> None:
    with files.atomically(path) as draft:
        figure.savefig(draft, dpi=130)
