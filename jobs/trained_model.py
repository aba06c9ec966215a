"""A run's model, as it is used after training: with the rules and the tokenizer that its checkpoint carries.

Imports are local, so that translating with a kept model never waits for transformers.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from lrmt.jobs.errors import InputError
from lrmt.jobs.orthography.rules import load_rules
from lrmt.jobs.recipes.schema import Direction, Memory, Recipe, Training
from lrmt.jobs.translation.base_model import BaseModel

if TYPE_CHECKING:
    from lrmt.jobs.translation.documents import LineTranslator


@dataclass(frozen=True)
class TrainedModel:
    run: str
    recipe: Recipe
    base: BaseModel
    checkpoint: Path

    @property
    def directions(self) -> list[Direction]:
        return self.recipe.directions(*self.recipe.phases)

    def translator(self, backward: bool | None, keyboard: bool, cache: Path) -> "LineTranslator":
        from lrmt.jobs.training.hardware import open_cpu
        from lrmt.jobs.translation.documents import LineTranslator
        from lrmt.jobs.translation.scoring_setup import ScoringSetup

        self._require("translation", "transcribe")
        if not (fitting := [each for each in self.directions if backward is None or each.swapped == backward]):
            raise InputError(f"{self.run} was trained for {self.directions[0].name} only")
        model = ScoringSetup(self._for_cpu, self.base, open_cpu()).kept(
            self.run, self.checkpoint, self.directions, cache
        )
        return LineTranslator(model, load_rules(self.checkpoint, fitting[0].source), fitting[0], keyboard)

    def transcribe(self, paths: Sequence[Path]) -> Iterator[dict[str, str]]:
        from lrmt.jobs.speech.recogniser import SpeechScoringSetup
        from lrmt.jobs.training.hardware import open_cpu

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
