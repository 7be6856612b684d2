"""The times that a schedule means, on every store."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from agentkit_client import DefinitionError
from agentkit_client._run.cron import Timetable

OSLO = ZoneInfo("Europe/Oslo")


def times(cron, after, count):
    timetable, moment = Timetable.checked(cron, OSLO), datetime.fromisoformat(after).timestamp()
    for _ in range(count):
        moment = timetable.next_after(moment)
        yield datetime.fromtimestamp(moment, OSLO).strftime("%a %d %H:%M%z")[:-2]


@pytest.mark.parametrize(
    ("cron", "after", "expected"),
    [
        ("0 9 * * */2", "2026-03-06T12:00Z", "Sat 07 09:00+01, Sun 08 09:00+01, Tue 10 09:00+01"),
        ("0 9 ? * mon-fri", "2026-03-06T08:00Z", "Mon 09 09:00+01, Tue 10 09:00+01"),
        ("@Weekly", "2026-03-06T12:00Z", "Sun 08 00:00+01, Sun 15 00:00+01"),
        # With five fields a day or a weekday will do, and with six it takes both.
        ("0 0 13 * FRI", "2026-04-05T12:00Z", "Fri 10 00:00+02, Mon 13 00:00+02"),
        ("0 0 0 13 * FRI", "2026-04-05T12:00Z", "Fri 13 00:00+01"),
        # Spring skips this hour, and autumn repeats it.
        ("30 2 * * *", "2026-03-28T12:00Z", "Sun 29 03:00+02, Mon 30 02:30+02"),
        ("30 2 * * *", "2026-10-24T12:00Z", "Sun 25 02:30+02, Mon 26 02:30+01"),
        ("30 2 * * *", "2026-10-25T01:10Z", "Mon 26 02:30+01"),
        ("30 * * * *", "2026-10-25T00:00Z", "Sun 25 02:30+02, Sun 25 02:30+01, Sun 25 03:30+01"),
    ],
)
def test_times(cron, after, expected):
    assert ", ".join(times(cron, after, expected.count(",") + 1)) == expected


@pytest.mark.parametrize(
    ("cron", "zone", "message"),
    [
        ("0 25 * * *", "UTC", r"is not valid \(bad hour\)"),
        ("0 0 32 * *", "UTC", "is not valid"),
        ("@sometimes", "UTC", "is not valid"),
        ("every day", "UTC", "five or six fields"),
        (None, "UTC", "five or six fields"),
        ("0 0 30 2 *", "UTC", "never comes"),
        ("0 0 0 1 * MON#2", "UTC", "never comes"),
        *[("@daily", zone, "not an IANA name") for zone in ("Oslo", "Europe", "", "../x", None)],
    ],
)
def test_bad_input_is_refused(cron, zone, message):
    with pytest.raises(DefinitionError, match=message):
        Timetable.checked(cron, zone)
