"""Refusing work that would run on a card that torch cannot use."""

from lrmt.db.models import Role
from lrmt.jobs.runtime.cards import find_card
from lrmt.jobs.runtime.torch_builds import installed_build
from lrmt.scheduler.settings import Settings
from lrmt.worker.devices import find_device
from lrmt.worker.isolation import call_isolated
from lrmt.worker.presence import alive, service_machine


def require_usable_card(settings: Settings) -> None:
    """Raises InputError if queued work would run on this machine, and torch cannot use this machine's card."""
    if not settings.broker_url or _all_workers_use_this_card(settings):
        check_card()


def check_card() -> None:
    """Raises InputError if torch cannot use this machine's card. A step may be using the card meanwhile."""
    card = find_card()
    if card is None:
        return
    build = installed_build()
    if build and build.fits(card):
        return
    # Importing torch takes seconds, but only torch knows what a build from another source can do.
    call_isolated("lrmt.jobs.runtime.hardware:require_card_support")


def _all_workers_use_this_card(settings: Settings) -> bool:
    """Users with a broker of their own run their own workers, which may be on other hosts or other devices."""
    if (device := find_device()) == "cpu":
        return False
    with settings.open_database().transaction() as session:
        places = {(worker.machine, worker.device) for worker in alive(session, settings, Role.WORKER)}
    return places == {(service_machine(settings), device)}
