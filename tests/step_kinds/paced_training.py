"""The real `train_phase`, which waits where it is told to, so that pauses and kills land there on a busy machine."""

import os
import sys
import time
from pathlib import Path

from lrmt.jobs.steps import train_phase


def run(spec, reporter):
    signals = Path(os.environ["TEST_QUEUE_SIGNALS"])
    report_progress = reporter.progress

    def wait_to_be_stopped(fraction, activity, **detail):
        report_progress(fraction, activity, **detail)
        while (signals / f"all.wait-at-{detail.get('step')}").exists() and not reporter.stop_requested():
            time.sleep(0.02)

    def stall_before_publishing(event, arguments):
        if event == "os.rename" and (signals / f"all.stall-at-{Path(arguments[1]).name}").exists():
            reporter.log("Stalled while saving")
            time.sleep(300)

    reporter.progress = wait_to_be_stopped
    sys.addaudithook(stall_before_publishing)
    return train_phase.run(spec, reporter)
