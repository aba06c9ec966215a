# BRIDGE(lead): use lrmt.jobs.data.audio_survey instead. Its require_room_for_sound is for speech recipes only.
from lrmt.jobs.data import audio_survey
from lrmt.jobs.data.audio_survey import Survey as Survey
from lrmt.jobs.data.audio_survey import sound_needs as sound_needs
from lrmt.jobs.data.audio_survey import survey_corpora as survey_corpora
from lrmt.jobs.data.readers.streams import Fetcher
from lrmt.jobs.recipes.schema import Recipe


def require_room_for_sound(recipe: Recipe, fetcher: Fetcher) -> None:
    if recipe.task == "speech":
        audio_survey.require_room_for_sound(recipe, fetcher)
