import uuid

import pytest


@pytest.fixture
def name():
    """A name that the server has never seen."""
    return f"agent_{uuid.uuid4().hex[:8]}"


@pytest.fixture
def refunds():
    """The order ids that a test's refund tool was called with."""
    return []
