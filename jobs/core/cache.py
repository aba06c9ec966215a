"""Surviving the loss of the cache, which may be deleted at any time, even while it is in use."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

Result = TypeVar("Result")
# In the cache, this has a folder for each run that has translated text for another.
TRANSLATIONS_FOLDER = "translations"
_MAX_TRIES = 3


def repeat_if_cache_is_lost(work: Callable[[], Result], cache: Path, log: Callable[[str], None]) -> Result:
    """Returns the result of `work`, which starts again if a file of the cache vanishes under it."""
    for _ in range(_MAX_TRIES - 1):
        try:
            return work()
        except Exception as error:
            # If the whole home has gone, another try would create it again.
            if not _lost_a_file_in(cache, error) or not cache.parent.exists():
                raise
            log("The cache was deleted while it was in use; starting again")
    return work()


def _lost_a_file_in(folder: Path, error: BaseException | None) -> bool:
    while error:
        if isinstance(error, FileNotFoundError) and Path(str(error.filename)).is_relative_to(folder):
            return True
        error = error.__context__
    return False
