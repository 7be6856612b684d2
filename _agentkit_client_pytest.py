"""The pytest plugin: a fixture for each server of `agentkit_client.testing`, and one for a file.

pytest loads this module in every project of an environment. It stands outside the package, and
imports the kit only inside its fixtures, so that projects with no use for it pay nothing.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import pytest

if TYPE_CHECKING:
    from agentkit_client.testing import LocalConductor, ScriptedModel, StubServer

ServerT = TypeVar("ServerT")


class FileStore(NamedTuple):
    """The `url` to give to `AgentRuntime`, and the scripted `model`."""

    url: str
    model: ScriptedModel


@pytest.fixture
def scripted_model() -> Iterator[ScriptedModel]:
    """An OpenAI-compatible endpoint for this test. Give it scripts with `.add([...])`."""
    from agentkit_client.testing import ScriptedModel  # noqa: PLC0415

    with _on_its_own_thread(ScriptedModel()) as model:
        yield model


@pytest.fixture
def file_store(
    scripted_model: ScriptedModel, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> FileStore:
    """A new SQLite file for this test: its `.url`, and the `.model` that plays every provider."""
    for name, value in scripted_model.secrets.items():
        monkeypatch.setenv(name, value)
        monkeypatch.delenv(f"CONDUCTOR_SECRET_{name}", raising=False)  # which would come first
    return FileStore(f"sqlite:///{tmp_path / 'agents.db'}", scripted_model)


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
