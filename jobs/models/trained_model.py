"""A run's model, as it is used after training: with the rules and the tokenizer that its checkpoint carries.

Imports are local, so that translating with a kept model never waits for transformers.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.languages.orthography import load_rules
from lrmt.jobs.models.base_model import BaseModel
from lrmt.jobs.recipes.schema import Direction, Memory, Recipe, Training

if TYPE_CHECKING:
    from lrmt.jobs.documents.lines import LineTranslator


def pick_direction(run: str, trained: Sequence[Direction], backward: bool | None) -> Direction:
    """Returns the direction that was asked for, or the first if `backward` is None."""
    for direction in trained:
        if backward is None or direction.swapped == backward:
            return direction
    raise InputError(f"{run} was trained for {trained[0].name} only")


@dataclass(frozen=True)
class TrainedModel:
    run: str
    recipe: Recipe
    base: BaseModel
    checkpoint: Path
    # The directions that it is used for. By default, they are all that the run has trained.
    chosen_for: tuple[Direction, ...] = ()

    @property
    def directions(self) -> list[Direction]:
        return list(self.chosen_for) or self.run_directions

    @property
    def run_directions(self) -> list[Direction]:
        return self.recipe.directions(*self.recipe.phases)

    def translator(self, backward: bool | None, keyboard: bool, cache: Path) -> "LineTranslator":
        from lrmt.jobs.documents.lines import LineTranslator
        from lrmt.jobs.runtime.hardware import open_cpu
        from lrmt.jobs.tasks.translation.scoring_setup import ScoringSetup

        self._require("translation", "transcribe")
        direction = pick_direction(self.run, self.directions, backward)
        setup = ScoringSetup(self._for_cpu, self.base, open_cpu())
        model = setup.kept(self.run, self.checkpoint, self.run_directions, cache)
        return LineTranslator(model, load_rules(self.checkpoint, direction.source), direction, keyboard)

    def transcribe(self, paths: Sequence[Path]) -> Iterator[dict[str, str]]:
        from lrmt.jobs.runtime.hardware import open_cpu
        from lrmt.jobs.tasks.speech.recogniser import SpeechScoringSetup

        self._require("speech", "translate")
        return SpeechScoringSetup(self._for_cpu, self.base, open_cpu()).recogniser(self.checkpoint).read_files(paths)

    @property
    def _for_cpu(self) -> Recipe:
        """The recipe's memory limit and half precision were chosen for the card."""
        training = self.recipe.training if self.recipe.training.precision == "fp32" else Training()
        return self.recipe.model_copy(update={"memory": Memory(), "training": training})

    def _require(self, task: str, other_command: str) -> None:
        if self.recipe.task != task:
            raise InputError(f"{self.run} is a {self.recipe.task} run; use `lrmt-jobs {other_command}`")
