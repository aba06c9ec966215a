"""Using the model of another run: the one that translates some of this run's text, or that is its teacher."""

from pathlib import Path

from lrmt.jobs.core.checksums import is_intact
from lrmt.jobs.core.errors import LrmtError
from lrmt.jobs.recipes.models import RUN_PREFIX, Model, Parent
from lrmt.jobs.steps.base_check import require_ancestors_unchanged
from lrmt.jobs.steps.contract import StepSpec


def open_translator(spec: StepSpec, translator: Parent) -> tuple[StepSpec, Path | None]:
    """Returns a spec through which that run's model loads and decodes as it does there, and the checkpoint to load.

    The checkpoint is None for a run that only scores its base model. The corpora and phases stay those of `spec`.
    """
    checkpoint = None if translator.is_base_model else Path(translator.checkpoint)
    require_ancestors_unchanged(Model(base=RUN_PREFIX + translator.run, parent=translator), spec.cache)
    if checkpoint and not is_intact(checkpoint):
        raise LrmtError(f"{checkpoint} is damaged or gone")
    return StepSpec(spec.recipe.with_model_of(translator), translator.folder, spec.cache), checkpoint
