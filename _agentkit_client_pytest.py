"""The pytest plugin: a fixture for each server of `agentkit_client.testing`.

pytest loads this module in every project of an environment. It stands outside the package, and
imports the kit only inside its fixtures, so that projects with no use for it pay nothing.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, TypeVar

import pytest

if TYPE_CHECKING:
    from agentkit_client.testing import LocalConductor, ScriptedModel, StubServer

ServerT = TypeVar("ServerT")


@pytest.fixture
def scripted_model() -> Iterator[ScriptedModel]:
    """An OpenAI-compatible endpoint for this test. Give it scripts with `.add([...])`."""
    from agentkit_client.testing import ScriptedModel  # noqa: PLC0415

    with _on_its_own_thread(ScriptedModel()) as model:
        yield model


@pytest.fixture
def stub_server() -> Iterator[StubServer]:
    """A stand-in for Conductor for this test: its `.url` and scripted `.model`."""
    from agentkit_client.testing import StubServer  # noqa: PLC0415

    with _on_its_own_thread(StubServer()) as server:
        yield server


@pytest.fixture(scope="session")
def local_conductor() -> Iterator[LocalConductor]:
    """The real Conductor, started once for the session, with its `.url` and scripted `.model`."""
    from agentkit_client.testing import LocalConductor, ServerStartError  # noqa: PLC0415

    with contextlib.ExitStack() as stack:
        try:
            server = stack.enter_context(_on_its_own_thread(LocalConductor([])))
        except ServerStartError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        yield server


@contextlib.contextmanager
def _on_its_own_thread(
    server: contextlib.AbstractAsyncContextManager[ServerT],
) -> Iterator[ServerT]:
    """Away from the test's event loop, a server suits any async plugin, and plain tests too."""
    from anyio.from_thread import start_blocking_portal  # noqa: PLC0415

    with start_blocking_portal() as portal, portal.wrap_async_context_manager(server) as entered:
        yield entered
