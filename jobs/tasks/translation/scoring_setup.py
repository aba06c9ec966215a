# BRIDGE(figures): use lrmt.jobs.tasks.translation.predictor.TranslationPredictor instead
from lrmt.jobs.tasks.translation.predictor import TranslationPredictor


class ScoringSetup(TranslationPredictor):
    inputs = TranslationPredictor.prepare_inputs
    shown = TranslationPredictor.display_sources
    outputs = TranslationPredictor.predict
    kept = TranslationPredictor.cached_translator
