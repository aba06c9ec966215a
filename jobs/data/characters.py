# BRIDGE(families, figures): code_points is in lrmt.jobs.languages.characters, and sentence_key in lrmt.jobs.data.keys.
from lrmt.jobs.data.keys import sentence_key as sentence_key
from lrmt.jobs.languages.characters import code_points as code_points
