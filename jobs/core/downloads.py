"""Fetching a URL, continuing a download that broke off, and not repeating one that is current.

`download` keeps a corpus in the cache. Models from the hub are fetched with the same `Transfer`.
"""

import fcntl
import http.client
import io
import logging
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from pathlib import Path
from typing import IO, Any
from urllib.error import HTTPError
from urllib.parse import urlsplit

from lrmt.jobs.core import files, waiting

_CHUNK_BYTES = 1 << 20
_TIMEOUT_SECONDS = 30
_CORPUS_TRIES = 3
FAILURES = (OSError, EOFError, http.client.HTTPException)

logger = logging.getLogger(__name__)


class _RedirectHandler(urllib.request.HTTPRedirectHandler):
    """Drops the token when a request is redirected to another host.

    urllib would send it on to any host, and the hub keeps large files on another company's servers.
    """

    def redirect_request(self, request: urllib.request.Request, *details: Any) -> urllib.request.Request | None:
        redirected = super().redirect_request(request, *details)
        if redirected and _origin(redirected.full_url) != _origin(request.full_url):
            redirected.remove_header("Authorization")
        return redirected


def _origin(url: str) -> tuple[str, str]:
    parts = urlsplit(url)
    return parts.scheme, parts.netloc


class Response(io.RawIOBase):
    """The body of an HTTP response, as a file that raises EOFError if the connection drops before its end.

    http.client would report that as a normal end of file.
    """

    def __init__(self, url: str, headers: dict[str, str] | None = None) -> None:
        request = urllib.request.Request(url, None, headers or {})
        self.http = urllib.request.build_opener(_RedirectHandler).open(request, timeout=_TIMEOUT_SECONDS)

    @property
    def is_partial(self) -> bool:
        """Whether the server sends the range that was asked for, and not the whole file."""
        return bool(self.http.status == HTTPStatus.PARTIAL_CONTENT)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count: int = self.http.readinto(buffer)
        if not count:
            self._check_complete()
        return count

    def chunks(self) -> Iterator[bytes]:
        """Yields the body as it arrives, however slowly, and then closes the connection."""
        with self:
            while chunk := self.http.read1(_CHUNK_BYTES):
                yield chunk
            self._check_complete()

    def close(self) -> None:
        with suppress(AttributeError):  # The connection may never have opened.
            self.http.close()

    def _check_complete(self) -> None:
        if self.http.length:
            raise EOFError("the download ended early")


class Transfer:
    """Brings a URL into the file `partial`, where what has arrived outlasts a failure, a stop and the process.

    `on_progress` is given the bytes saved so far, also while nothing arrives. It stops the transfer by raising.
    """

    def __init__(self, url: str, partial: Path, on_progress: Callable[[int], None]) -> None:
        self._url = url
        self._partial = partial
        self._on_progress = on_progress

    @property
    def saved(self) -> int:
        """The number of bytes that have been saved so far."""
        try:
            return self._partial.stat().st_size
        except FileNotFoundError:
            return 0

    def report(self) -> None:
        """Gives the bytes saved so far to `on_progress`."""
        self._on_progress(self.saved)

    def request(self, headers: dict[str, str], resume: bool) -> Response:
        """Sends the request and returns the response. With `resume`, it asks only for the bytes not yet saved."""
        remainder = {"Range": f"bytes={self.saved}-"} if resume and self.saved else {}
        try:
            return waiting.wait_for(lambda: Response(self._url, headers | remainder), self.report)
        except HTTPError as error:
            if error.code != HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE or not remainder:
                raise
        self._partial.unlink()  # What is saved is as long as the server's file or longer, so it cannot be continued.
        return self.request(headers, resume=False)

    def save(self, response: Response) -> None:
        """Writes the body to the partial file: after what is there if it is a range, or else in its place."""
        with self._partial.open("ab" if response.is_partial else "wb") as output:
            for chunk in waiting.wait_for_each(response.chunks(), self.report):
                output.write(chunk)
                output.flush()
                self._on_progress(output.tell())

    def retry(self, attempt: Callable[[], None], tries: int) -> None:
        """Calls `attempt` until it succeeds, is refused, or has failed `tries` times without getting further."""
        failures = 0
        furthest = self.saved
        while True:
            try:
                return attempt()
            except FAILURES as error:
                if self.saved > furthest:
                    failures = 0
                    furthest = self.saved
                else:
                    failures += 1
                if _is_refusal(error) or failures >= tries:
                    raise
            waiting.sleep(failures, self.report)


def _is_refusal(error: Exception) -> bool:
    """Tells whether the server has said that asking again is of no use."""
    temporary = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
    return isinstance(error, HTTPError) and error.code < 500 and error.code not in temporary


@contextmanager
def locked(path: Path, on_wait: Callable[[], None]) -> Iterator[None]:
    """Holds a lock file, so that two processes do not write the same download. Calls `on_wait` while it waits."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as lock:
        while not _try_lock(lock):
            waiting.sleep(1, on_wait)
        yield


def _try_lock(file: IO[str]) -> bool:
    with suppress(BlockingIOError):
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False


def download(url: str, cache: Path, on_progress: Callable[[str], None]) -> Path:
    """Returns the path of a current copy of the URL in the folder `cache`, and fetches it if there is none.

    If the server cannot be reached, an earlier copy is used. `on_progress` is given a line of text for the user, and it
    stops the download by raising.
    """
    folder = cache / files.value_hash(url)[:32]
    with locked(folder / "lock", lambda: on_progress(f"waiting for another download of {url}")):
        folder.touch()  # `prune` leaves downloads that were used lately.
        return _CachedDownload(url, folder, on_progress).run()


class _CachedDownload:
    """One URL in the cache. The file may change on its server, so its version is kept beside it."""

    def __init__(self, url: str, folder: Path, on_progress: Callable[[str], None]) -> None:
        self._url = url
        self._on_progress = on_progress
        self._whole = folder / "whole"
        self._partial = folder / "partial"
        self._version = folder / "version.json"
        self._transfer = Transfer(url, self._partial, self._report)
        self._size: int | None = None

    def run(self) -> Path:
        self._transfer.retry(self._attempt, _CORPUS_TRIES)
        return self._whole

    def _attempt(self) -> None:
        conditions = self._conditions()
        try:
            response = self._transfer.request(conditions, resume="If-Range" in conditions)
        except FAILURES as error:
            if isinstance(error, HTTPError) and error.code == HTTPStatus.NOT_MODIFIED:
                return
            if _is_refusal(error) or not self._whole.exists():
                raise
            logger.warning("Cannot reach %s, so the copy downloaded earlier is used: %s", self._url, error)
            return
        self._size = response.http.length
        headers = response.http.headers
        if not response.is_partial:
            self._whole.unlink(missing_ok=True)
            self._partial.unlink(missing_ok=True)  # It must never be taken for the start of the new version.
            files.write_json(self._version, {"tag": headers["ETag"], "time": headers["Last-Modified"]})
        elif self._size:
            self._size += self._transfer.saved
        self._transfer.save(response)
        files.publish(self._partial, self._whole)

    def _report(self, saved: int) -> None:
        total = f" of {self._size >> 20:,}" if self._size else ""
        self._on_progress(f"downloading {self._url}: {saved >> 20:,}{total} MiB")

    def _conditions(self) -> dict[str, str]:
        """Returns the headers that ask for the file only if it has changed, or for the rest only if it has not."""
        version = files.read_json(self._version) if self._version.exists() else {}
        tag = version.get("tag")
        modified = version.get("time")
        if self._whole.exists():
            if tag:
                return {"If-None-Match": tag}
            return {"If-Modified-Since": modified} if modified else {}
        validator = tag or modified
        # Without a strong validator, the rest might be of another version.
        if self._transfer.saved and validator and not validator.startswith("W/"):
            return {"If-Range": validator}
        return {}
