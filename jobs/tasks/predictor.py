"""What the steps ask of a run's models after training. Each task implements `Predictor`."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, Protocol

from lrmt.jobs.decoding.attention_map import AttentionMap
from lrmt.jobs.decoding.outputs import Hypotheses
from lrmt.jobs.languages.orthography import InputRules
from lrmt.jobs.recipes.directions import Direction
from lrmt.jobs.runtime.hardware import Hardware


class Predictor(Protocol):
    """Loads a run's models, one at a time, and produces their hypotheses.

    All the models get the same device, precision and way of decoding, so that their scores can be compared. A
    checkpoint of None means the base model. A source is the first cell of a row in a prepared corpus.
    """

    hardware: Hardware
    method: dict[str, Any]  # This describes the decoding. Scores record it, and it is in the key of stored outputs.

    def search_options(self, checkpoint: Path | None, direction: Direction) -> dict[str, Any]:
        """Returns what this model's decoding adds to `method` in this direction, which is often nothing."""

    def tune_base(self, direction: Direction, decode_dev: Callable[[], list[str]], references: Sequence[str]) -> None:
        """Chooses the base model's search options on dev, as a phase chooses its own.

        `decode_dev` returns the base model's outputs for the dev set, under the options that it has at that moment.
        """

    def prepare_inputs(self, sources: Sequence[str], rules: InputRules, keyboard: bool) -> list[str]:
        """Returns the sources as the model is to get them. `keyboard` says that they were typed with stand-ins."""

    def display_sources(self, sources: Sequence[str]) -> list[str]:
        """Returns the sources as a person is to see them: each sentence itself, or each clip's name."""

    def predict(
        self, checkpoint: Path | None, inputs: Sequence[str], direction: Direction, on_progress: Callable[[float], None]
    ) -> Hypotheses:
        """Returns the model's output for each of the prepared inputs. `on_progress` is given the share that is done."""

    def attention_map(
        self, checkpoint: Path | None, sources: Iterable[str], direction: Direction
    ) -> AttentionMap | None:
        """Returns the model's attention for the source that suits a picture best, or None if the task has no such."""
