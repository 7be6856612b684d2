"""What every store agrees on about schedules: their names, and the times that they mean."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import msgspec
from cronsim import CronSim, CronSimError

from agentkit_client._definition import names
from agentkit_client.errors import AgentNotFoundError, DefinitionError

_NAME = re.compile(r"\w[\w.-]{0,199}", re.ASCII)  # Conductor reads a meaning into ":" and "{"
_EXAMPLE = "such as '0 9 * * MON-FRI' (minute, hour, day, month, weekday) or '@daily'"
_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * SUN",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


@dataclass(frozen=True)
class Timetable:
    """The times of a schedule. Five fields mean what they do in a crontab.

    Six have the second in front. They follow the clock through a change of daylight saving time,
    and if they name both days and weekdays, a day must fit both.
    """

    cron: str
    timezone: str

    @classmethod
    def checked(cls, cron: str, timezone: object) -> "Timetable":
        """From what a user typed."""
        fields = cron.split() if isinstance(cron, str) else []
        if len(fields) not in (1, 5, 6):
            raise DefinitionError(f"cron {cron!r} must have five or six fields, {_EXAMPLE}")
        timetable = cls(" ".join(fields), _checked_zone(timezone))
        try:
            timetable.next_after(datetime.now(UTC).timestamp())
        except (CronSimError, StopIteration) as error:
            # cronsim has one complaint for the 32nd of a month and the 30th of February.
            no_such_day = "day-of-month" in str(error) and fields[-3] in ("30", "31")
            if no_such_day or isinstance(error, StopIteration):
                raise DefinitionError(f"cron {cron!r} names a day that never comes") from None
            raise DefinitionError(
                f"cron {cron!r} is not valid ({str(error).lower()}); write one {_EXAMPLE}"
            ) from None
        return timetable

    def next_after(self, moment: float) -> float:
        """The first time that is later than `moment`. Both are seconds since the epoch."""
        cron = _NICKNAMES.get(self.cron.lower(), self.cron).replace("?", "*")
        times = CronSim(cron, datetime.fromtimestamp(moment, ZoneInfo(self.timezone)))
        times.day_and |= len(cron.split()) == 6
        # In the hour that autumn repeats, cronsim can offer a time from its first pass.
        return next(time.timestamp() for time in times if time.timestamp() > moment)


def checked_name(name: str) -> str:
    if not (isinstance(name, str) and _NAME.fullmatch(name.strip())):
        raise DefinitionError(
            f"schedule name {name!r} must be up to 200 ASCII letters, digits, '_', '-' or '.'"
        )
    return name.strip()


def default_name(agent: str, timetable: Timetable, version: int | None, start: object) -> str:
    """The same for the same arguments, so that repeating a call adds no schedule."""
    content = [timetable.cron, timetable.timezone, version, start]
    return f"{agent}-{names.digest(msgspec.json.encode(content, order='sorted').decode())}"


def check_owner(name: str, *, owner: str, agent: str) -> None:
    """A schedule is replaced only by one of the same agent."""
    if owner != agent:
        raise DefinitionError(
            f"the schedule named {name!r} belongs to agent {owner!r}: "
            f"give that of {agent!r} another name, or remove the first"
        )


def not_found(name: str) -> AgentNotFoundError:
    return AgentNotFoundError(f"no agent has a schedule named {name.strip()!r}", status=404)


def _checked_zone(timezone: object) -> str:
    zone = str(timezone).strip()
    try:
        ZoneInfo(zone)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise DefinitionError(
            f"timezone {zone!r} is not an IANA name, such as 'Europe/Oslo' or 'UTC'"
        ) from None
    return zone
