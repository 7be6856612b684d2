import pytest


@pytest.fixture
async def stub(stub):
    """With its model listening, which the stub itself does not need."""
    async with stub.model:
        yield stub
