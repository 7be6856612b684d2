"""Whether the server answers, judged from the requests that a runtime sends anyway."""

import contextlib
import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, TypeAlias

from agentkit_client._transport import retry
from agentkit_client.errors import AgentError

logger = logging.getLogger("agentkit_client")

Activity: TypeAlias = Literal[
    "poll for runs", "store runs", "check runs", "poll for tool calls", "report on tool calls"
]

_FAILURES = 3  # in a row, and
_SECONDS = 1.0  # for this long, are more than a hiccup
_GIVEN_UP = 10.0  # an activity that has not tried again for this long has nothing left to do


@dataclass
class _Streak:
    first: float
    last: float
    failures: int = 0


class Outages:
    """Logs one line when the server is lost and one when it is back, however much fails.

    Attributes:
        error: The latest failure of an outage under way, or `None`.
    """

    def __init__(self, url: str) -> None:
        self.error: AgentError | None = None
        self._url = url
        self._streaks: dict[Activity, _Streak] = {}
        self._began = 0.0

    def ongoing(self) -> str | None:
        """What keeps failing, if anything is still being tried."""
        recently = time.monotonic() - _GIVEN_UP
        failing = [activity for activity, streak in self._streaks.items() if streak.last > recently]
        return f"cannot {failing[0]}: {self.error}" if self.error and failing else None

    @contextlib.contextmanager
    def watching(self, activity: Activity) -> Iterator[None]:
        try:
            yield
        except AgentError as error:
            self.on_failure(activity, error)
            raise
        self.on_success(activity)

    def on_failure(self, activity: Activity, error: AgentError) -> None:
        if not retry.if_transient(error):
            return
        now = time.monotonic()
        streak = self._streaks.setdefault(activity, _Streak(now, now))
        streak.last = now
        streak.failures += 1
        if self.error:
            self.error = error
        elif streak.failures >= _FAILURES and now - streak.first >= _SECONDS:
            self.error, self._began = error, streak.first
            logger.warning("the server is lost: cannot %s, but will retry: %s", activity, error)

    def on_success(self, activity: Activity) -> None:
        if not self._streaks:
            return
        now = time.monotonic()
        self._streaks = {
            other: streak
            for other, streak in self._streaks.items()
            if other != activity and now - streak.last < _GIVEN_UP
        }
        if self.error and not self._streaks:
            self.error = None
            logger.warning("the server at %s is back after %.0f s", self._url, now - self._began)
