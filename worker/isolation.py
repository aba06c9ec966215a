"""Calling a function that needs torch in a process of its own, so that the caller holds no GPU memory afterwards."""

import json
import os
import pkgutil
import subprocess
import sys
from typing import Any

from lrmt.jobs.core.errors import InputError, LrmtError
from lrmt.jobs.runtime.device import STEP_ENVIRONMENT


def call_isolated(function: str, *arguments: object) -> Any:
    """Calls `function`, given as `module:name`, and returns its result. The arguments and the result travel as JSON.

    An InputError is raised again here, and any other failure becomes an LrmtError.
    """
    command = [sys.executable, "-P", "-m", __name__, function]
    environment = STEP_ENVIRONMENT | os.environ
    done = subprocess.run(command, input=json.dumps(arguments), env=environment, capture_output=True, encoding="utf-8")
    if done.returncode:
        raise LrmtError(done.stderr.strip().rpartition("\n")[2] or f"its process ended with status {done.returncode}")
    answer = json.loads(done.stdout.splitlines()[-1])
    if "refusal" in answer:
        raise InputError(answer["refusal"])
    return answer["result"]


if __name__ == "__main__":
    try:
        outcome = {"result": pkgutil.resolve_name(sys.argv[1])(*json.load(sys.stdin))}
    except InputError as error:
        outcome = {"refusal": str(error)}
    print("\n" + json.dumps(outcome))
