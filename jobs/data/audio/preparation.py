# BRIDGE(families): use lrmt.jobs.data.audio.clips.frames_needed instead.
from lrmt.jobs.data.audio.clips import frames_needed as frames_needed
