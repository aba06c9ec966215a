"""Keeping a sound copy of spBLEU's SentencePiece model where sacreBLEU looks for it.

sacreBLEU writes its download in place and never looks at it again, so a download that broke off, or a Wi-Fi login
page saved under the model's name, would fail every later run.
"""

from pathlib import Path

from lrmt.jobs.core import files
from lrmt.jobs.core.downloads import FAILURES, download
from lrmt.jobs.core.errors import InputError
from lrmt.jobs.core.private_api import flores_model_location


def ensure_flores_model() -> None:
    """Downloads the model if it is missing or damaged. A bad download is not kept."""
    url, path = flores_model_location()
    try:
        if path.exists() and _is_whole_model(path):
            return
        path.unlink(missing_ok=True)
        with files.scratch_folder(path.parent) as scratch:
            fetched = download(url, scratch, lambda _activity: None)
            if not _is_whole_model(fetched):
                raise _unavailable(path, f"{url} sent something else, perhaps a network's login page")
            files.publish(fetched, path)
    except FAILURES as error:
        raise _unavailable(path, str(error)) from None


def _is_whole_model(path: Path) -> bool:
    from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
    from sentencepiece import SentencePieceProcessor
    from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]

    content = path.read_bytes()
    try:
        # A file that is cut between two pieces still loads. The normaliser's settings come after the last piece.
        if not ModelProto.FromString(content).HasField("normalizer_spec"):
            return False
        SentencePieceProcessor(model_proto=content)
    except (DecodeError, RuntimeError, ValueError):
        return False
    return True


def _unavailable(path: Path, cause: str) -> InputError:
    return InputError(
        f"scoring.tokenizer: sacreBLEU cannot get its flores200 model ({cause}). Try again with a working connection, "
        f"copy the model from another machine to {path}, or choose 13a, whose scores are not comparable with spBLEU."
    )
