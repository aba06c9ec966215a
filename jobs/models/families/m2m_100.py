"""NLLB and M2M-100, which transformers runs with the same class. A pre-norm model from scratch uses it too."""

from typing import Any

from lrmt.jobs.models.families.bart_layers import BartStyleFamily
from lrmt.jobs.models.families.language_tags import TagOnEachSide
from lrmt.jobs.models.families.marian import TargetTag, has_marian_tokenizer
from lrmt.jobs.models.families.text_base import Prompts


class M2M100(BartStyleFamily):
    model_type = "m2m_100"
    position_table = "weights"
    ctranslate2_loader = "M2M100Loader"

    @property
    def prompts(self) -> Prompts:
        if has_marian_tokenizer(self.files):
            return TargetTag(self.files)
        return TagOnEachSide(self.files)

    @classmethod
    def scratch_config(cls) -> dict[str, Any]:
        """Returns the keys of config.json that make a model from scratch one of this family."""
        return {"model_type": cls.model_type}
