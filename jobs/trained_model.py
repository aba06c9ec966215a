"""A run's model, as it is used after training: with the rules and the tokenizer that its checkpoint carries."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from lrmt.jobs import files
from lrmt.jobs.errors import InputError
from lrmt.jobs.orthography.rules import load_rules
from lrmt.jobs.recipes.schema import Memory, Recipe, Training
from lrmt.jobs.speech.recogniser import SpeechScoringSetup
from lrmt.jobs.training.checkpoints import CHECKSUMS_FILE, STATE_FILE
from lrmt.jobs.training.hardware import open_cpu
from lrmt.jobs.translation.base_model import BaseModel, write_merged
from lrmt.jobs.translation.scoring_setup import ScoringSetup


@dataclass(frozen=True)
class TrainedModel:
    run: str
    recipe: Recipe
    base: BaseModel
    checkpoint: Path

    def translator(self, backward: bool | None, keyboard: bool) -> Callable[[Sequence[str]], list[str]]:
        self._require("translation", "transcribe")
        trained = self.recipe.directions(*self.recipe.phases)
        if not (fitting := [each for each in trained if backward is None or each.swapped == backward]):
            raise InputError(f"{self.run} was trained for {trained[0].name} only")
        rules = load_rules(self.checkpoint, fitting[0].source)
        model = ScoringSetup(self._for_cpu, self.base, open_cpu()).translator(self.checkpoint)

        def translate(sentences: Sequence[str]) -> list[str]:
            sources = rules.apply(sentences, keyboard)
            outputs = iter(model.translate(list(filter(None, sources)), fitting[0]).sentences if any(sources) else ())
            return [next(outputs) if source else "" for source in sources]

        return translate

    def transcribe(self, paths: Sequence[Path]) -> Iterator[dict[str, str]]:
        self._require("speech", "translate")
        return SpeechScoringSetup(self._for_cpu, self.base, open_cpu()).recogniser(self.checkpoint).read_files(paths)

    def export(self, folder: Path) -> None:
        with files.atomically(folder) as draft:
            if self.recipe.task == "speech":
                shutil.copytree(self.checkpoint, draft, ignore=shutil.ignore_patterns(STATE_FILE, CHECKSUMS_FILE))
            else:
                write_merged(self.base, self.checkpoint, draft)

    @property
    def _for_cpu(self) -> Recipe:
        """The recipe's memory limit and half precision were chosen for the card."""
        training = self.recipe.training if self.recipe.training.precision == "fp32" else Training()
        return self.recipe.model_copy(update={"memory": Memory(), "training": training})

    def _require(self, task: str, other_command: str) -> None:
        if self.recipe.task != task:
            raise InputError(f"{self.run} is a {self.recipe.task} run; use `lrmt-jobs {other_command}`")
