"""The text of the recipe that `init` writes: short, with a comment on each choice."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import yaml

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.languages.names import language_in_words

FEWEST_PAIRS = 50
_COMMENT_WIDTH = 78
# Each is a share of the pairs, with the fewest and the most rows.
_DEV_SIZE = (0.05, 10, 300)
_TEST_SIZE = (0.1, 15, 1000)
# A pretrained model sees about this many pairs in each direction, within bounds on how often it reads them all.
_PAIRS_TO_READ = 20_000
_FEWEST_EPOCHS = 2
_MOST_EPOCHS = 10


class StartingPoint(NamedTuple):
    """The model that a first recipe starts from."""

    model: dict[str, Any]
    languages: Sequence[str]  # These are the codes by which that model knows the source and the target.
    reason: str
    directions: str = "forward"


def first_recipe(name: str, corpus: Mapping[str, Any], pairs: int, start: StartingPoint) -> str:
    """`corpus` has the keys that read the file, and `pairs` is how many it holds."""
    if pairs < FEWEST_PAIRS:
        raise InputError(
            f"there are only {pairs} different pairs, and training and testing need {FEWEST_PAIRS} or more"
        )
    source, target = start.languages
    holdout = {"dev": _held_out(pairs, *_DEV_SIZE), "test": _held_out(pairs, *_TEST_SIZE)}
    phase: dict[str, Any] = {"name": "main", "corpus": name, "directions": start.directions}
    about_phase = "`directions` may be forward, backward or both."
    if "base" in start.model:
        phase |= {"epochs": min(_MOST_EPOCHS, max(_FEWEST_EPOCHS, round(_PAIRS_TO_READ / pairs)))}
        phase |= {"checkpoint_every": "epoch"}
        about_phase += " An epoch is one pass over the pairs."
    else:
        about_phase += " The length of training follows the size of the corpus."

    lines = [
        comment(f"From {language_in_words(source)} into {language_in_words(target)}."),
        _entry("languages", {"source": source, "target": target}),
        comment(start.reason),
        _entry("model", start.model),
        "corpora:",
        f"  {_flow(name)}:",
    ]
    for key, value in corpus.items():
        if key == "clean":
            lines.append(comment("Some rows have digits or brackets typed for letters, such as 3 for ɛ.", indent=4))
        lines.append(_entry(key, value, indent=4))
    lines += [
        comment("These rows are never trained on. Dev chooses the best model, and test gives the score.", indent=4),
        _entry("holdout", holdout, indent=4),
        comment(about_phase),
        "phases:",
        textwrap.indent(yaml.safe_dump([phase], allow_unicode=True, sort_keys=False), "  "),
    ]
    return "\n".join(lines)


def comment(text: str, indent: int = 0) -> str:
    """Returns text as lines of comment. Nothing in it can end the comment, or be refused by a YAML reader."""
    printable = "".join(each if each.isprintable() else " " for each in text)
    start = " " * indent + "# "
    return textwrap.fill(printable, _COMMENT_WIDTH, initial_indent=start, subsequent_indent=start)


def _held_out(pairs: int, share: float, fewest: int, most: int) -> int:
    return min(most, max(fewest, int(round(share * pairs, -1))))


def _entry(key: str, value: Any, indent: int = 0) -> str:
    return f"{' ' * indent}{key}: {_flow(value)}"


def _flow(value: Any) -> str:
    """Returns a value as YAML on one line, with quotes wherever it needs them."""
    listed = yaml.safe_dump([value], default_flow_style=True, allow_unicode=True, sort_keys=False, width=math.inf)
    return listed.strip()[1:-1]
