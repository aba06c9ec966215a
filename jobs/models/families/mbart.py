"""mBART and mBART-50."""

from lrmt.jobs.models.families.bart_layers import BartStyleFamily
from lrmt.jobs.models.families.language_tags import TagOnEachSide
from lrmt.jobs.models.families.marian import TargetTag, has_marian_tokenizer
from lrmt.jobs.models.families.text_base import Prompts


class MBart(BartStyleFamily):
    model_type = "mbart"
    normalises_embeddings = True
    ctranslate2_loader = "MBartLoader"

    @property
    def prompts(self) -> Prompts:
        if has_marian_tokenizer(self.files):
            return TargetTag(self.files)
        return TagOnEachSide(self.files)
