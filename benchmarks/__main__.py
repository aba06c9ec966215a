"""python -m benchmarks [--shared FOLDER] [--precision fp16] [NAME]...

With no names, runs all that it can. Those that need no --shared need only `jobs/`, and download nothing.
"""

import argparse
import os
import pkgutil
import tempfile
from pathlib import Path

from benchmarks.harness import Bench, call_by_name, isolated, print_heading, print_row
from lrmt.jobs.runtime.device import STEP_ENVIRONMENT

SELF_CONTAINED = {
    "check": "benchmarks.__main__:check",
    "training": "benchmarks.training:compare",
    "evaluation": "benchmarks.evaluation:at_600m",
    "memory": "benchmarks.memory:check",
    "xls-r": "benchmarks.speech:xls_r_memory",
    "busy": "benchmarks.busy_machine:measure",
    "prices": "benchmarks.training:price",
}
ON_REAL_TEXT = {
    "evaluation-t5": "benchmarks.evaluation:on_t5",
    "quality": "benchmarks.quality:compare_approximations",
    "twi": "benchmarks.twi_stand_in:compare_recipes",
    "evaluation-twi": "benchmarks.evaluation:on_stand_in",
    "multi30k": "benchmarks.scratch:multi30k",
    "race": "benchmarks.scratch:race",
    "scratch-recipes": "benchmarks.scratch:other_recipes",
    "using": "benchmarks.using:time_commands",
    "waiting": "benchmarks.responsiveness:measure_waits",
    "speech": "benchmarks.speech:kinyarwanda",
    "speech-others": "benchmarks.speech:other_corpora",
    "corpora": "benchmarks.corpora:compare",
    "corpora-20m": "benchmarks.corpora:at_twenty_million",
    "disturbed": "benchmarks.disturbed:compare",
    "chaos": "benchmarks.chaos:run_chaos",
}


def check(_: Bench) -> None:
    rows = isolated(call_by_name, "lrmt.jobs.tasks.translation.self_check:check_device")
    print_heading("Device check", ["check", "outcome", "detail"])
    for row in rows:
        print_row(*row)
    if any(outcome == "failed" for _, outcome, _ in rows):
        raise SystemExit(1)


def main() -> None:
    benchmarks = SELF_CONTAINED | ON_REAL_TEXT
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join(benchmarks))
    parser.add_argument("--shared", type=Path, help="the folder that holds data/")
    parser.add_argument("--work", type=Path, default=Path(tempfile.gettempdir()) / "lrmt-benchmarks")
    parser.add_argument("--precision", default="auto", choices=["auto", "bf16", "fp16", "fp32"])
    options = parser.parse_args()
    if unknown := set(options.names) - set(benchmarks):
        parser.error(f"unknown: {', '.join(unknown)}")
    options.work.mkdir(parents=True, exist_ok=True)
    os.environ.update(STEP_ENVIRONMENT | os.environ)  # for every contender alike
    os.environ["LRMT_HOME"] = str(options.work.absolute() / "home")
    bench = Bench(options.work.absolute(), options.shared and options.shared.absolute(), options.precision)
    for name in options.names or (benchmarks if options.shared else SELF_CONTAINED):
        pkgutil.resolve_name(benchmarks[name])(bench)


if __name__ == "__main__":
    main()
