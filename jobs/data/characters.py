# BRIDGE(figures): use lrmt.jobs.data.keys.sentence_key instead, then delete this file.
from lrmt.jobs.data.keys import sentence_key as sentence_key
