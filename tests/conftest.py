"""Fixtures. A test that takes `server` or `runtime` runs on the stub and on the real server.

Mark it `live_only` or `stub_only` to have just one. `make test-live` selects the real ones, and
all that is in a folder named `live`, where tests may import what only its environment has.
"""

import asyncio
import inspect
import os
import re
import uuid

import aiohttp
import pytest

from agentkit_client import Agent, AgentRuntime
from agentkit_client.testing import StubServer
from tests.support import shared_server

# Tests run in several processes. Those under the paths of one group take turns in the same one.
GROUPS = {
    # They use fixed names for agents or shared queues, which are global to the real server.
    "fixed_names": (
        "tests/approvals/test_in_plans.py",
        "tests/approvals/test_rules.py",
        "tests/approvals/test_verdicts.py::test_a_run_in_the_servers_own_loop",
        "tests/chat/test_hidden_data.py",
        "tests/definitions/test_conditions.py::test_a_model_that_never_calls",
        "tests/definitions/test_conditions.py::test_an_answer_waits",
        "tests/definitions/test_examples.py",
        "tests/definitions/test_plans.py",
        "tests/definitions/test_server_tools.py",
        "tests/definitions/test_team_fields.py::test_a_plan",
        "tests/definitions/test_team_fields.py::test_max_turns_of_a_team",
        "tests/docs",
        "tests/faults/test_many_runs.py::test_a_call_is_found",
        "tests/frameworks/live/test_adk.py",
        "tests/frameworks/live/test_examples.py",
        "tests/frameworks/test_raw_configs.py",
        "tests/service",
        "tests/sync/test_blocking.py::test_a_run_with_a_pause",
        "tests/workers",
    ),
    "the_queue_fetch": ("tests/loop/test_requests.py",),
    "slow_fixtures": ("tests/agentkit/live",),
}


def pytest_ignore_collect(collection_path, config):
    return (collection_path.name == "live" and config.option.markexpr == "not live") or None


def pytest_itemcollected(item):
    folders = item.path.relative_to(item.config.rootpath).parts
    if "live" in folders or item.get_closest_marker("own_server"):
        item.add_marker(pytest.mark.live)
    for group, paths in GROUPS.items():
        if item.nodeid.startswith(paths):
            item.add_marker(pytest.mark.xdist_group(group))


def pytest_generate_tests(metafunc):
    if "server" in metafunc.fixturenames:
        marks = {mark.name for mark in metafunc.definition.iter_markers()}
        kinds = [] if "live_only" in marks else ["stub"]
        kinds += [] if "stub_only" in marks else [pytest.param("live", marks=pytest.mark.live)]
        metafunc.parametrize("server", kinds, indirect=True)


@pytest.hookimpl(wrapper=True)
def pytest_pyfunc_call(pyfuncitem):
    """Cancel an async test that hangs. pytest-timeout leaves it running, which blocks teardown."""
    test, mark = pyfuncitem.obj, pyfuncitem.get_closest_marker("timeout")
    seconds = mark.args[0] if mark else float(pyfuncitem.config.getini("timeout"))

    async def limited(**fixtures):
        async with asyncio.timeout(seconds * 0.8):
            await test(**fixtures)

    if inspect.iscoroutinefunction(test):
        pyfuncitem.obj = limited
    return (yield)


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def _no_settings_from_outside(monkeypatch):
    monkeypatch.delenv("AGENTKIT_RELAY_URL", raising=False)
    for name in ("CONDUCTOR_SERVER_URL", "CONDUCTOR_AUTH_KEY", "CONDUCTOR_AUTH_SECRET"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
async def live():
    """The real server: `.url`, its scripted `.model`, and the `.folder` of its database."""
    relay = os.environ.get(shared_server.VARIABLE)
    async with shared_server.joined(relay) if relay else shared_server.started() as server:
        yield server


@pytest.fixture
async def stub(request):
    async with StubServer(secrets={"TEST_TOKEN": "s3cret-token"}) as server:
        yield server
        marks = {mark.name for mark in request.node.iter_markers()}
        if "server" in request.fixturenames and not marks & {"stub_only", "xdist_group"}:
            assert not await _fixed_queues(server), (
                "on the real server, another test could take these calls: add this one to GROUPS"
            )


async def _fixed_queues(stub):
    """The shared queues that were polled, but for those with a random part in their name."""
    stub.heal()
    async with aiohttp.request("GET", f"{stub.url}/tasks/queue/polldata/all") as reply:
        shared = [each["queueName"] for each in await reply.json() if not each["domain"]]
    return [name for name in shared if not re.search(r"[0-9a-f]{8}", name)]


@pytest.fixture
def server(request, anyio_backend):
    return request.getfixturevalue(request.param)


@pytest.fixture
async def runtime(server):
    async with AgentRuntime(server.url) as runtime:
        yield runtime


@pytest.fixture
def make_agent(server):
    """An agent that plays `steps`, under a name that the server has never seen."""

    def make(*steps, name="agent", **fields):
        unique = f"{name}_{uuid.uuid4().hex[:8]}"
        return Agent(name=unique, model=server.model.add(steps), **fields)

    return make
