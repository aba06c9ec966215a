"""BRIDGE(engine): use tasks.speech.loading.open_speech_model instead."""

from lrmt.jobs.tasks.speech.loading import open_speech_model

WhisperModel = open_speech_model
