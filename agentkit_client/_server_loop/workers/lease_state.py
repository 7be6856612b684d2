"""What is known of one lease, and what may be sent for it. It does no I/O and reads no clock."""

import math

LEASE_SECONDS = 10
RENEW_EVERY = 2.0
_QUIET = 4.0  # how long renewals keep out of an outcome's way
_OVERDUE = 3.0  # a renewal that has been under way this long may be lost
_LONG_OVERDUE = 5.0  # the same while an outcome waits for a moment with none under way


class LeaseState:
    """Keeps renewals from crossing the outcome, and tells when something may have crossed it.

    Attributes:
        has_lapsed: Whether the server may at some time have offered the task again.
    """

    def __init__(self, claimed_at: float) -> None:
        self.has_lapsed = False
        self._expires = claimed_at + LEASE_SECONDS
        self._quiet_until = -math.inf
        self._renewals = 0
        self._renewals_before_outcome = 0
        self._renewal_is_unanswered = False
        self._was_claimed_again = False
        self._outcome_waits = False

    def may_renew(self, now: float, under_way_for: float = math.inf) -> bool:
        """`under_way_for` is the age of the youngest renewal that has yet to return."""
        overdue = _LONG_OVERDUE if self._outcome_waits else _OVERDUE
        return now >= self._quiet_until and under_way_for >= overdue

    def must_renew_before_outcome(self, now: float) -> bool:
        """The lease has to be certain, and to outlast the quiet that follows the outcome."""
        return self._renewal_is_unanswered or self._expires - now < _QUIET + RENEW_EVERY

    @property
    def outcome_may_be_undone(self) -> bool:
        """Whether a renewal or a second claim may have overwritten the outcome last sent."""
        return self._renewals > self._renewals_before_outcome or self._was_claimed_again

    def on_renewal_sent(self) -> int:
        """Returns the renewal's number."""
        self._renewals += 1
        self._renewal_is_unanswered = True
        return self._renewals

    def on_outcome_ready(self) -> None:
        self._outcome_waits = True

    def on_outcome_sent(self, now: float, renewals_under_way: int = 0) -> None:
        self._renewals_before_outcome = self._renewals - renewals_under_way
        self._quiet_until = now + _QUIET

    def on_accepted(self, sent_at: float, now: float) -> None:
        """The server took an update at some time between the two, so assume the worse of each."""
        self.has_lapsed |= now > self._expires
        self._expires = max(self._expires, sent_at + LEASE_SECONDS)
        self._renewal_is_unanswered = False

    def on_claimed_again(self) -> None:
        self._was_claimed_again = True
