"""The lease's rules, driven directly: on a real clock each case would take ten seconds."""

import pytest

from agentkit_client._server_loop.workers.lease import LeaseState


def renewed_at(*moments):
    lease = LeaseState(claimed_at=0)
    for moment in moments:
        lease.on_renewal_sent()
        lease.on_accepted(sent_at=moment, now=moment)
    return lease


def test_a_healthy_lease_costs_the_outcome_no_request():
    lease = renewed_at(0, 2, 4, 6, 8, 10, 12)
    assert not lease.must_renew_before_outcome(13.9)
    lease.on_outcome_sent(13.9)
    lease.on_accepted(sent_at=13.9, now=14)
    assert (lease.outcome_may_be_undone, lease.has_lapsed) == (False, False)


def test_a_renewal_without_a_reply_leaves_the_lease_in_doubt_until_the_next():
    lease = renewed_at(0)
    assert lease.on_renewal_sent() == 2
    assert lease.must_renew_before_outcome(2)
    lease.on_renewal_sent()
    lease.on_accepted(sent_at=3, now=3)
    assert not lease.must_renew_before_outcome(3)


@pytest.mark.parametrize("tenths", range(0, 120, 5))
def test_the_quiet_after_an_outcome_never_costs_the_lease(tenths):
    lease, now = renewed_at(0), tenths / 10
    lease.on_outcome_sent(now)
    assert not lease.may_renew(now + 3.9)
    assert lease.may_renew(now + 4)
    latest_renewal = now + 4 + 2
    assert lease.must_renew_before_outcome(now) == (latest_renewal > 10)


def test_a_lease_counts_from_the_sending_and_lapses_by_the_reply():
    lease = renewed_at(0)
    lease.on_accepted(sent_at=2, now=9)
    assert not lease.has_lapsed
    lease.on_accepted(sent_at=11, now=12.1)
    assert lease.has_lapsed
    lease.on_accepted(sent_at=13, now=13)
    assert lease.has_lapsed


@pytest.mark.parametrize("crossing", [LeaseState.on_renewal_sent, LeaseState.on_claimed_again])
def test_what_crosses_an_outcome_may_have_undone_it(crossing):
    lease = renewed_at(0)
    lease.on_outcome_sent(1)
    crossing(lease)
    assert lease.outcome_may_be_undone


def test_a_renewal_before_the_outcome_is_sent_again_crosses_nothing():
    lease = renewed_at(0)
    lease.on_outcome_sent(1)
    lease.on_renewal_sent()
    lease.on_outcome_sent(6)
    assert not lease.outcome_may_be_undone


def test_a_renewal_that_is_still_under_way_may_undo_the_outcome():
    lease = renewed_at(0)
    lease.on_renewal_sent()
    lease.on_outcome_sent(20, renewals_under_way=1)
    assert lease.outcome_may_be_undone
