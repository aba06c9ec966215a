"""The environment of a background worker or a step, which must outlive the folder that it was started from."""

import os
import re
from contextlib import suppress
from pathlib import Path

from sqlalchemy import make_url

from lrmt.scheduler.settings import Settings
from lrmt.worker.home import database_file

WORKING_FOLDER = "/"  # torch cannot be imported in a working folder that has been removed.

_ONE_PATH = re.compile(
    r"\w+_HOME|(HF|HUGGINGFACE|TRANSFORMERS)_(\w+_)?(CACHE|PATH)|\w+_CA_BUNDLE|(TRITON|TORCHINDUCTOR)_CACHE_DIR"
    r"|CUDA_CACHE_PATH|HOME|LRMT_PASSWORD_FILE|MPLCONFIGDIR|MATPLOTLIBRC|NETRC|PYTHONPYCACHEPREFIX|PYTHONUSERBASE"
    r"|PGPASSFILE|PGSERVICEFILE|PGSSLCERT|PGSSLKEY|SACREBLEU|SSL_CERT_FILE|TEMP|TMP|TMPDIR"
)
_SEARCH_PATH = re.compile(r"PATH|PYTHONPATH|(DY)?LD_LIBRARY_PATH|FONTCONFIG_PATH|SSL_CERT_DIR|XDG_\w+_DIRS")


def detached_environment(settings: Settings) -> dict[str, str]:
    """Returns this process's environment with its paths made absolute, so that they hold in `WORKING_FOLDER` too."""
    environment = settings.child_environment()
    for name, value in environment.items():
        if value and _ONE_PATH.fullmatch(name):
            environment[name] = _absolute(value)
        elif value and _SEARCH_PATH.fullmatch(name):
            environment[name] = os.pathsep.join(map(_absolute, value.split(os.pathsep)))
    url = make_url(settings.database_url)
    if not Path(url.database or "").is_absolute() and (file := database_file(settings)):
        environment["LRMT_DATABASE_URL"] = url.set(database=str(file)).render_as_string()
    return environment


def _absolute(path: str) -> str:
    if not path.startswith(("/", "~", "$")):  # The hub's client expands the last two by itself.
        with suppress(FileNotFoundError):  # The working folder is gone already.
            return str(Path(path).resolve())
    return path
