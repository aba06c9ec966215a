"""Which source tokens the decoder looked at for each token it wrote."""

from collections.abc import Sequence

from matplotlib.figure import Figure

_MOST_TOKENS = 48  # beyond this the labels are too small to read


def draw_attention(
    model: str | None, source: Sequence[str], output: Sequence[str], weights: Sequence[Sequence[float]]
) -> Figure:
    source, output = source[:_MOST_TOKENS], output[:_MOST_TOKENS]
    figure = Figure(figsize=(max(6, 3 + 0.32 * len(source)), max(4, 2 + 0.28 * len(output))))
    axes = figure.subplots()
    image = axes.imshow([row[: len(source)] for row in weights[: len(output)]], cmap="Blues", vmin=0, aspect="auto")
    axes.set_xticks(range(len(source)), _labels(source), rotation=60, ha="right", rotation_mode="anchor", fontsize=12)
    axes.set_yticks(range(len(output)), _labels(output), fontsize=12)
    axes.set(title="Cross-attention" + f" after phase {model}" * bool(model), xlabel="source", ylabel="translation")
    figure.colorbar(image, label="share of attention, mean of layers and heads")
    return figure


def _labels(pieces: Sequence[str]) -> list[str]:
    """A dot marks a piece that continues a word."""
    return [piece.removeprefix("▁") if piece.startswith(("▁", "<")) else f"·{piece}" for piece in pieces]
