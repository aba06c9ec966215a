"""The defaults and rules of a speech recipe."""

from collections.abc import Iterator, Mapping
from typing import Any

from lrmt.jobs.core.names import BASELINE
from lrmt.jobs.recipes.models import RUN_PREFIX
from lrmt.jobs.recipes.phases import Phase, with_default_sizes, with_phase_defaults
from lrmt.jobs.recipes.schema import Baseline, Recipe

_PHASE_DEFAULTS = {"learning_rate": 3e-4, "warmup": 0.1, "checkpoint_every": "epoch"}
# A lone linear layer needs a higher learning rate than adapters do, and a weak baseline would flatter them.
_HEAD_LEARNING_RATE = 3e-3


class SpeechRecipe(Recipe):
    """A recipe with `task: speech`."""

    @classmethod
    def _with_task_defaults(cls, document: dict[str, Any]) -> dict[str, Any]:
        document = dict(with_phase_defaults(document, _with_speech_defaults))
        model = document.get("model")
        if isinstance(model, dict) and isinstance(model.get("adapter", {}), dict):
            document["model"] = model | {"adapter": {"kind": "bottleneck"} | model.get("adapter", {})}
        decoding = document.get("decoding", {})
        if isinstance(decoding, dict):
            # Beam search favours the loops of a lightly trained Whisper, so decoding is greedy.
            document["decoding"] = {"beams": 1} | decoding
        language = document.get("languages")
        if isinstance(language, str):
            document["languages"] = {"source": language, "target": language}
        return document

    @classmethod
    def with_former_defaults(cls, stored: Mapping[str, Any]) -> Mapping[str, Any]:
        # Every stored recipe has this section. A document without it was never stored, and takes today's defaults.
        if "scoring" not in stored:
            return stored
        return {**stored, "scoring": {"normaliser": "lrmt-1", **stored["scoring"]}}

    def _task_faults(self) -> Iterator[str]:
        model = self.model
        if self.languages.source != self.languages.target:
            yield "languages: give one language"
        if not model.base or model.base.startswith(RUN_PREFIX):
            yield "model.base: give a hub id or a folder"
        if not model.adapter:
            yield "model.adapter: use bottleneck or lora"
        if model.quantization != "none" or model.new_languages:
            yield "model: quantization and new_languages are not offered"
        if any(corpus.top for corpus in self.corpora.values()):
            yield "corpora: score and top are not offered"
        if any(corpus.languages or not corpus.is_parallel_text for corpus in self.corpora.values()):
            yield "corpora: languages, language and the role lexicon are not offered"
        if self.letters is not None and self.scoring.normaliser == "lrmt-1":
            yield "letters: the normaliser lrmt-1 takes none"
        if self.decoding.length_reward or self.decoding.no_repeat:
            yield "decoding: length_reward and no_repeat are not offered"
        if self.probes:
            yield "probes: they are the first dev clips"
        if any(phase.batch_tokens for phase in self.phases):
            yield "phases: use batch_size or batch_seconds"
        if any(phase.label_smoothing for phase in self.phases):
            yield "phases: label_smoothing is not offered"
        if any(phase.augment.is_on for phase in self.phases):
            yield "phases: augment is not offered"
        if any(share.directions != "forward" for phase in self.phases for share in phase.mix.values()):
            yield "phases: there is one direction"
        for phase in self.phases:
            if phase.batch_seconds and phase.batch_seconds < model.max_seconds * len(phase.mix):
                yield "phases: batch_seconds must hold model.max_seconds for each corpus"

    @property
    def baseline(self) -> Baseline:
        return Baseline.TRAINED_HEAD if self.model.baseline == "head" else Baseline.BASE_MODEL

    @property
    def phases_to_train(self) -> list[Phase]:
        """A model that cannot transcribe gets its baseline from a head that is trained on the last phase's data."""
        if self.baseline is not Baseline.TRAINED_HEAD:
            return self.phases
        head = {"name": BASELINE, "learning_rate": _HEAD_LEARNING_RATE, "optimizer": "adamw"}
        return [self.phases[-1].model_copy(update=head), *self.phases]


def _with_speech_defaults(phase: dict[str, Any]) -> dict[str, Any]:
    return _PHASE_DEFAULTS | with_default_sizes(phase, epochs=10, batch_size=4)
