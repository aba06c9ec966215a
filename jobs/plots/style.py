"""The look that all plots share."""

import io
import warnings
from pathlib import Path

import matplotlib
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.text import Text

from lrmt.jobs.core import files

TRAINED = "#1f6fb2"
DEV = "#d9731a"
BASELINE = "#666666"
BEFORE_AND_AFTER = ("#9aa4ae", TRAINED)
SERIES = (TRAINED, DEV, "#2b9348", "#a23b9c", "#c0262d", "#0e9aa7", "#8a6d1d", BASELINE)
# DejaVu Sans ships with matplotlib and has ɛ, ɔ, Ɛ and Ɔ. The others add Devanagari where they are installed.
_FONTS = ("DejaVu Sans", "Noto Sans Devanagari", "Lohit Devanagari", "Kohinoor Devanagari")

matplotlib.rcParams.update(
    {
        "font.family": [font for font in _FONTS if font in font_manager.get_font_names()],
        "text.parse_math": False,  # A $ in a sentence must not start a formula.
        "axes.spines.top": False,
        "axes.spines.right": False,
        "legend.frameon": False,
        "figure.constrained_layout.use": True,
    }
)


def save_png(figure: Figure, path: Path) -> None:
    """Writes the figure as a PNG file, atomically."""
    with files.atomically(path) as draft:
        draft.write_bytes(png_bytes(figure))


def png_bytes(figure: Figure) -> bytes:
    """Returns the figure as the contents of a PNG file."""
    with io.BytesIO() as picture, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # `font_notes` tells the user once instead.
        figure.savefig(picture, format="png", dpi=130)
        return picture.getvalue()


def letters_without_a_font(figure: Figure) -> set[str]:
    """Returns the letters in the figure's text that none of our fonts has, and that are therefore drawn as boxes."""
    fonts = [font_manager.get_font(font_manager.findfont(name)) for name in matplotlib.rcParams["font.family"]]
    letters = {letter for text in figure.findobj(Text) for letter in text.get_text() if letter.isalpha()}
    return {letter for letter in letters if not any(font.get_char_index(ord(letter)) for font in fonts)}


def font_notes(lacking: set[str]) -> list[str]:
    """Returns a note for the user about letters that have no font, or no note if there are none."""
    if not lacking:
        return []
    return [f"plots show boxes for {' '.join(sorted(lacking)[:10])}; install a Noto Sans font for that script."]
