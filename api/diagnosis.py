"""Is this machine ready for a run?"""

import shutil
from collections.abc import Callable

from lrmt.api.context import transaction
from lrmt.jobs.core.errors import LrmtError
from lrmt.jobs.runtime.device import GIB, gibibytes
from lrmt.scheduler.settings import Settings
from lrmt.worker.card_check import check_card
from lrmt.worker.devices import find_device, try_lock
from lrmt.worker.isolation import call_isolated

_LEAST_DISK = 5 * GIB  # NLLB-600M's download and a run's checkpoints

Check = tuple[str, str, str]  # what was checked; ok, failed or skipped; detail


def doctor() -> list[dict[str, str]]:
    """Check the database, broker, disk and device. Each entry has `check`, `outcome` and `detail`."""
    settings = Settings.from_environment()
    examinations: dict[str, Callable[[Settings], list[Check]]] = {
        "database": _database,
        "broker": _broker,
        "disk": _disk,
        "device": _device,
    }
    checks: list[Check] = []
    for name, examine in examinations.items():
        try:
            checks += examine(settings)
        except LrmtError as error:
            checks.append((name, "failed", " ".join(str(error).split())))
    return [dict(zip(("check", "outcome", "detail"), check, strict=True)) for check in checks]


def _database(_: Settings) -> list[Check]:
    with transaction() as session:
        return [("database", "ok", session.connection().dialect.name)]


def _broker(settings: Settings) -> list[Check]:
    from lrmt.scheduler.broker import create_app, is_reachable

    if not is_reachable(create_app(settings)):
        raise LrmtError("nothing answers at LRMT_BROKER_URL")
    return [("broker", "ok", "answers at LRMT_BROKER_URL" if settings.broker_url else "embedded")]


def _disk(settings: Settings) -> list[Check]:
    free = shutil.disk_usage(settings.home).free
    return [("disk", "ok" if free >= _LEAST_DISK else "failed", f"{gibibytes(free)} free in {settings.home}")]


def _device(settings: Settings) -> list[Check]:
    check_card()
    with try_lock(settings.lock_folder, find_device()) as lock:
        if lock is None:
            return [("device", "skipped", "a step is using it")]
        return list(call_isolated("lrmt.jobs.tasks.translation.self_check:check_device"))
