"""Runs the benchmarks that are named, or with no names all that it can, and prints their figures as tables.

Those that need no --shared folder need only `jobs/`, and download nothing.
"""

import argparse
import os
import pkgutil
import tempfile
from pathlib import Path

from benchmarks.harness import Bench, call_by_name, isolated, print_heading, print_row
from lrmt.jobs.runtime.device import STEP_ENVIRONMENT

SELF_CONTAINED = {
    "check": "benchmarks.__main__:check_device",
    "resuming": "benchmarks.resuming:compare",
    "training": "benchmarks.training:compare_with_peers",
    "evaluation": "benchmarks.evaluation:at_600m",
    "ctranslate2": "benchmarks.ctranslate2_race:race",
    "ctranslate2-avx2": "benchmarks.ctranslate2_race:race_with_avx2",
    "memory": "benchmarks.memory:compare_with_forecasts",
    "xls-r": "benchmarks.speech:xls_r_memory",
    "busy": "benchmarks.busy_machine:measure",
    "prices": "benchmarks.training:price_optimisations",
}
ON_REAL_TEXT = {
    "evaluation-t5": "benchmarks.evaluation:on_t5",
    "quality": "benchmarks.quality:compare_approximations",
    "quick-decoding": "benchmarks.trust:price_quick_decoding",
    "confidence": "benchmarks.trust:rank_by_confidence",
    "glossary": "benchmarks.trust:use_a_glossary",
    "twi": "benchmarks.twi_stand_in:compare_recipes",
    "evaluation-twi": "benchmarks.evaluation:on_stand_in",
    "multi30k": "benchmarks.scratch:multi30k",
    "americas-defaults": "benchmarks.americas:with_defaults",
    "americas": "benchmarks.americas:with_built_in_recipe",
    "more-data": "benchmarks.more_data:compare",
    "fine-tuning": "benchmarks.fine_tuning:compare",
    "race": "benchmarks.scratch:race",
    "scratch-recipes": "benchmarks.scratch:other_recipes",
    "using": "benchmarks.using:time_commands",
    "exports": "benchmarks.exports:score_exports",
    "export-sizes": "benchmarks.exports:sizes_at_600m",
    "markup": "benchmarks.markup:measure",
    "serving": "benchmarks.serving:measure",
    "distilling": "benchmarks.distilling:measure",
    "waiting": "benchmarks.responsiveness:measure_waits",
    "speech": "benchmarks.speech:kinyarwanda",
    "speech-others": "benchmarks.speech:other_corpora",
    "corpora": "benchmarks.corpora:compare_with_opusfilter",
    "corpora-formats": "benchmarks.corpora:compare_formats",
    "corpora-20m": "benchmarks.corpora:at_twenty_million",
    "sentences": "benchmarks.sentences:measure",
    "disturbed": "benchmarks.disturbed:compare",
    "chaos": "benchmarks.chaos:run_chaos",
}
BENCHMARKS = SELF_CONTAINED | ON_REAL_TEXT


def check_device(_: Bench) -> None:
    """Runs the same checks of gradients and decoding as `lrmt-jobs doctor`."""
    rows = isolated(call_by_name, "lrmt.jobs.tasks.translation.self_check:check_device")
    print_heading("Device check", ["check", "outcome", "detail"])
    for row in rows:
        print_row(*row)
    if any(outcome == "failed" for _, outcome, _ in rows):
        raise SystemExit(1)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    parser.add_argument("--shared", type=Path, help="the folder whose data/ holds the public corpora")
    parser.add_argument(
        "--work",
        type=Path,
        default=Path(tempfile.gettempdir()) / "lrmt-benchmarks",
        help="where models, runs and the other tools' environments are kept",
    )
    parser.add_argument("--precision", default="auto", choices=["auto", "bf16", "fp16", "fp32"])
    parser.add_argument(
        "--scale",
        type=float,
        default=1.0,
        help="multiplies the updates, epochs and sentences of training, prices, evaluation*, memory, quality, "
        "fine-tuning, speech and using",
    )
    parser.add_argument(
        "--only",
        action="append",
        default=[],
        metavar="TEXT",
        help="of the rows to compare with, measure only those whose name contains this text; may be repeated",
    )
    options = parser.parse_args()
    if unknown := set(options.names) - set(BENCHMARKS):
        parser.error(f"unknown: {', '.join(unknown)}")
    if options.scale <= 0:
        parser.error("--scale must be above 0")
    return options


def main() -> None:
    options = parse_options()
    bench = Bench(
        work=options.work.absolute(),
        shared=options.shared.absolute() if options.shared else None,
        precision=options.precision,
        scale=options.scale,
        only=tuple(options.only),
    )
    bench.work.mkdir(parents=True, exist_ok=True)
    # Every contender gets the environment that a worker gives its steps.
    os.environ.update(STEP_ENVIRONMENT | os.environ)
    os.environ["LRMT_HOME"] = str(bench.work / "home")
    possible = BENCHMARKS if bench.shared else SELF_CONTAINED
    for name in options.names or possible:
        pkgutil.resolve_name(BENCHMARKS[name])(bench)


if __name__ == "__main__":
    main()
