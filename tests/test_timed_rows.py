"""A manifest's times are never ignored: a row is a whole recording, or it is refused."""

import numpy as np
import pytest

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.data.audio.manifests import read_groups
from lrmt.jobs.data.audio.packs import decode_group
from lrmt.jobs.data.readers.streams import Fetcher
from lrmt.jobs.recipes.corpora import Corpus
from testbed.toy_speech import encoded
from tests.corpus_files import write


def decode(folder, headings, *rows):
    """Returns the samples in each row of a manifest whose rows all name one recording of 3.4 seconds."""
    sound = encoded(0.4 * np.sin(np.arange(54_400) / 5), "wav", 16_000, 1)
    manifest = f"file;text;{headings}\n" + "".join(f"a.wav;habari;{row}\n" for row in rows)
    path, _ = write(folder, {"rows.csv": manifest, "a.wav": sound})
    fetcher = Fetcher(folder / "cache")
    (group,) = read_groups(Corpus.model_validate({"from": path}), fetcher, [])
    return [clip.length for clip in decode_group(group, fetcher)[1]]


@pytest.mark.parametrize(
    ("headings", "row"),
    [
        ("duration", "3,41"),
        ("duration", "3"),
        ("duration_ms", "3400"),
        ("duration", ""),
        ("offset;duration", "0.0;3.4"),
        ("start;end", "0;3.4"),
        ("start;end", "01:10.0;01:13.4"),  # It was cut from a longer recording.
    ],
)
def test_times_that_cover_the_whole_recording_are_fine(tmp_path, headings, row):
    assert decode(tmp_path, headings, row) == [54_400]


@pytest.mark.parametrize(
    ("headings", "rows", "message"),
    [
        ("start;end", ["0;3.2", "3.2;3.4"], "line 3: an earlier row has another part of a.wav"),
        ("start;end", ["0;2"], "line 2: it has start 0, end 2, but a.wav lasts 3.4 seconds"),
        ("Begin Time - ss.msec;End Time - ss.msec", ["1.2;3.4"], "start 1.2, end 3.4"),
        ("start_ms;end_ms", ["0;2000"], "end 2000"),
        ("startTime", ["00:00:01,500"], "start 00:00:01,500"),
        ("offset;duration", ["0;2"], "duration 2,"),
        ("duration", ["2.5"], "duration 2.5"),
    ],
)
def test_a_row_for_part_of_a_recording_is_refused(tmp_path, headings, rows, message):
    for _ in range(2):  # The second time, the sound is in the cache.
        with pytest.raises(InputError, match=message):
            decode(tmp_path, headings, *rows)
