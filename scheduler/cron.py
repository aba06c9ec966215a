"""When a cron expression next comes due."""

import difflib
from datetime import UTC, datetime
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from lrmt.jobs.core.errors import InputError


def next_after(cron: str, timezone: str, moment: datetime) -> datetime:
    """Returns the first time after `moment` at which the expression comes due, in UTC.

    A time of day that the clocks repeat comes once, and one that they skip comes when they jump.
    """
    try:
        for candidate in CronSim(cron, moment.astimezone(ZoneInfo(timezone))):
            # In the repeated hour cronsim may answer with a time that has passed.
            if candidate.astimezone(UTC) > moment:
                return candidate.astimezone(UTC)
        problem = "it never comes due"
    except CronSimError as error:
        problem = str(error).lower()
    raise InputError(f"'{cron}' is not a usable cron expression: {problem}. For 02:00 each night, write \"0 2 * * *\".")


def find_timezone(name: str | None) -> str:
    """Returns the zone's IANA name in its proper case, or that of this machine's zone if `name` is None."""
    import tzlocal

    name = name or tzlocal.get_localzone_name() or "UTC"
    known = {zone.casefold(): zone for zone in sorted(available_timezones())}
    if name.casefold() in known:
        return known[name.casefold()]
    by_city = [zone for key, zone in known.items() if key.endswith("/" + name.casefold().replace(" ", "_"))]
    near = by_city or difflib.get_close_matches(name, known.values())
    hint = f"Did you mean '{near[0]}'?" if near else "Write one like Africa/Accra."
    raise InputError(f"there is no time zone '{name}'. {hint}")
