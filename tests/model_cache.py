"""Miniature models that take seconds to pretrain, built once for all test processes and kept for later runs."""

import fcntl
import hashlib
import shutil
from importlib.metadata import version
from pathlib import Path

_ROOT = Path(__file__).parents[1]
_CACHE = _ROOT / "build" / "test-models"
# The builders use nothing of the product, so a model depends only on these files and libraries.
_BUILDER_FILES = ("testbed/miniature.py", "testbed/toy.py", "testbed/toy_speech.py")
_LIBRARIES = ("numpy", "sentencepiece", "tokenizers", "torch", "transformers")


def copy_of(name, build, folder):
    """Copies the named model into `folder`, where tests may change it. `build(folder)` makes it if it is not kept."""
    kept = _CACHE / f"{name}-{_builders_hash()}"
    _CACHE.mkdir(parents=True, exist_ok=True)
    with (_CACHE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not kept.exists():
            for outdated in _CACHE.glob(f"{name}-*"):
                shutil.rmtree(outdated)
            draft = _CACHE / f"{name}-draft"
            draft.mkdir()
            build(draft)
            draft.rename(kept)
        return shutil.copytree(kept, folder, dirs_exist_ok=True)


def _builders_hash():
    sources = [(_ROOT / path).read_text(encoding="utf-8") for path in _BUILDER_FILES]
    versions = [version(library) for library in _LIBRARIES]
    return hashlib.sha256("\n".join(sources + versions).encode()).hexdigest()[:16]
