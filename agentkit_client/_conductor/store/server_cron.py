"""A crontab's line in the form that the server's scheduler reads."""

from datetime import UTC, datetime

from cronsim import CronSim

from agentkit_client._run.cron import Timetable
from agentkit_client.errors import DefinitionError


def translated(timetable: Timetable) -> str:
    """The server wants a field for the second, and counts steps of weekdays from Monday."""
    fields = timetable.cron.replace("?", "*").split()
    if len(fields) != 5:
        return timetable.cron
    if not (fields[2].startswith("*") or fields[4].startswith("*")):
        raise DefinitionError(
            f"cron {timetable.cron!r} names both days and weekdays. A crontab runs on either, and "
            "the server's loop only when both fit: make two schedules, or mean both by putting a "
            "field for the second in front"
        )
    if "/" in fields[4]:
        weekdays = CronSim(" ".join(fields), datetime.now(UTC)).weekdays
        fields[4] = ",".join(sorted({str(day % 7) for day in weekdays if isinstance(day, int)}))
    return " ".join(["0", *fields])
