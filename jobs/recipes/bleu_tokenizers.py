"""The tokenizers that a recipe or a command may choose for BLEU, under sacreBLEU's names.

They are apart from the schema because every command needs them, and importing pydantic would slow each one's start.
"""

from typing import Literal, get_args

# `auto` is our own name, for the one that suits the references' script.
BleuTokenizer = Literal["auto", "13a", "intl", "char", "zh", "none", "flores200"]
BLEU_TOKENIZERS: tuple[str, ...] = get_args(BleuTokenizer)
