"""Greedy decoding of a CTC head's output."""

from itertools import groupby

from torch import Tensor

from lrmt.jobs.tokenizers.alphabet import Alphabet


def greedy_decode(logits: Tensor, alphabet: Alphabet) -> str | None:
    """Returns the text for one clip's logits [frames, symbols], or None if the model overflowed.

    It takes each frame's likeliest symbol, merges runs of the same one, and then drops the blanks.
    """
    if not logits.isfinite().all():
        return None
    likeliest = logits.argmax(-1).tolist()
    return alphabet.spell(index for index, _ in groupby(likeliest))
