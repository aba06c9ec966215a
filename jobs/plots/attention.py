"""Which source tokens the decoder looked at for each token it wrote."""

from collections.abc import Sequence

from matplotlib.figure import Figure

_MAX_TOKENS = 48  # Beyond this, the labels are too small to read.


def draw_attention(
    model: str | None, source: Sequence[str], output: Sequence[str], weights: Sequence[Sequence[float]]
) -> Figure:
    """Draws a heat map of `weights`, which have shape [output tokens, source tokens].

    `source` and `output` are the tokens as text, and `model` is the name of the phase that made the model, if any.
    """
    source = source[:_MAX_TOKENS]
    output = output[:_MAX_TOKENS]
    figure = Figure(figsize=(max(6, 3 + 0.32 * len(source)), max(4, 2 + 0.28 * len(output))))
    axes = figure.subplots()
    image = axes.imshow([row[: len(source)] for row in weights[: len(output)]], cmap="Blues", vmin=0, aspect="auto")
    axes.set_xticks(range(len(source)), _labels(source), rotation=60, ha="right", rotation_mode="anchor", fontsize=12)
    axes.set_yticks(range(len(output)), _labels(output), fontsize=12)
    title = f"Cross-attention after phase {model}" if model else "Cross-attention"
    axes.set(title=title, xlabel="source", ylabel="translation")
    figure.colorbar(image, label="share of attention, mean of layers and heads")
    return figure


def _labels(pieces: Sequence[str]) -> list[str]:
    """Returns the tokens as they are shown, with a dot before each that continues a word."""
    return [piece.removeprefix("▁") if piece.startswith(("▁", "<")) else f"·{piece}" for piece in pieces]
