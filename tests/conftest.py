"""Fixtures. A test that takes `server` or `runtime` runs on a file and on the real server.

With the mark `every_store`, or the option `--every-store`, it runs on the stub too. The other marks
in `KINDS` leave kinds out. `make test-live` selects the real server's, and all that is in a folder
named `live`, where tests may import what only its environment has. With the mark `both_loops`, a
test runs once more on the real server, with agents that the server runs.

Tests run in several processes. One that uses a fixed name on the real server takes turns with the
others that do, by the mark `fixed_names`.
"""

import asyncio
import functools
import inspect
import os
import uuid
from types import SimpleNamespace

import pytest

from agentkit_client import Agent, AgentRuntime, Limits
from agentkit_client.testing import ScriptedModel, StubServer
from tests.support import shared_server
from tests.support.tools import Gate

KINDS = {
    "every_store": {"file", "stub", "live"},
    "conductor_only": {"stub", "live"},
    "file_only": {"file"},
    "stub_only": {"stub"},
    "live_only": {"live"},
}
ON_SERVER = pytest.mark.on_server
# The paths whose tests take turns in one process.
GROUPS = {
    "fixed_names": ("tests/docs", "tests/workers"),
    "slow_fixtures": ("tests/agentkit/live",),
}


def pytest_addoption(parser):
    parser.addoption(
        "--every-store", action="store_true", help="run unmarked tests on the stub too"
    )


def pytest_ignore_collect(collection_path, config):
    return (collection_path.name == "live" and config.option.markexpr == "not live") or None


def pytest_itemcollected(item):
    folders = item.path.relative_to(item.config.rootpath).parts
    if "live" in folders or item.get_closest_marker("own_server"):
        item.add_marker(pytest.mark.live)
    for group, paths in GROUPS.items():
        if item.nodeid.startswith(paths) or item.get_closest_marker(group):
            item.add_marker(pytest.mark.xdist_group(group))


def pytest_generate_tests(metafunc):
    if "server" in metafunc.fixturenames:
        names = [mark.name for mark in metafunc.definition.iter_markers()]
        marks = [name for name in names if name in KINDS]
        folders = metafunc.definition.path.relative_to(metafunc.config.rootpath).parts
        if "server_loop" in folders or "on_server" in names:
            marks.append("live_only" if "live" in folders else "conductor_only")
        kinds = KINDS["every_store"].intersection(*map(KINDS.get, marks))
        assert kinds, f"the marks {marks} leave no store to run on"
        if not (marks or metafunc.config.getoption("--every-store")):
            kinds.remove("stub")
        live = pytest.param("live", marks=pytest.mark.live)
        cases = [live if kind == "live" else kind for kind in sorted(kinds)]
        if "both_loops" in names:
            cases.append(pytest.param("live", id="on_server", marks=[*live.marks, ON_SERVER]))
        metafunc.parametrize("server", cases, indirect=True)


@pytest.hookimpl(wrapper=True)
def pytest_pyfunc_call(pyfuncitem):
    """Cancel an async test that hangs. pytest-timeout leaves it running, which blocks teardown."""
    test, mark = pyfuncitem.obj, pyfuncitem.get_closest_marker("timeout")
    config = pyfuncitem.config
    seconds = mark.args[0] if mark else config.option.timeout or float(config.getini("timeout"))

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
    monkeypatch.delenv("AGENTKIT_NAMESPACE", raising=False)
    for name in ("CONDUCTOR_SERVER_URL", "CONDUCTOR_AUTH_KEY", "CONDUCTOR_AUTH_SECRET"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
async def live():
    """The real server: `.url`, its scripted `.model`, and the `.folder` of its database."""
    board = os.environ.get(shared_server.VARIABLE)
    async with shared_server.joined(board) if board else shared_server.started() as server:
        with pytest.MonkeyPatch.context() as patch:
            _set_variables(patch, server.model.secrets)
            yield server


@pytest.fixture
async def file(tmp_path, monkeypatch):
    """A new file's `.url`, and the scripted `.model` that this process's variables lead to."""
    async with ScriptedModel() as model:
        secret = {"CONDUCTOR_SECRET_TEST_TOKEN": "s3cret-token"}
        _set_variables(monkeypatch, model.secrets | secret)
        yield SimpleNamespace(url=f"sqlite:///{tmp_path}/agents.db", model=model)


@pytest.fixture
async def stub():
    async with StubServer(secrets={"TEST_TOKEN": "s3cret-token"}) as server:
        yield server


def _set_variables(patch, variables):
    for name, value in variables.items():
        patch.setenv(name, value)


@pytest.fixture
def server(request, anyio_backend):
    return request.getfixturevalue(request.param)


@pytest.fixture
async def runtime(server, loop_field):
    """In the server's own loop, it looks into a stalled task within a second."""
    limits = Limits(stall_after=0.5) if loop_field else None
    async with AgentRuntime(server.url, limits=limits) as runtime:
        yield runtime


@pytest.fixture
def loop_field(request):
    """The field that has the server run an agent, if the test is about the server's own loop."""
    is_marked = request.node.get_closest_marker("on_server") or "server_loop" in request.path.parts
    return {"on_server": True} if is_marked else {}


@pytest.fixture
def by_loop(loop_field):
    """What a test in `both_loops` expects, where the two differ."""
    return lambda *, worker, server: server if loop_field else worker


@pytest.fixture
def make_agent(server, loop_field):
    """An agent that plays `steps`, under a name that the server has never seen."""

    def make(*steps, name="agent", provider="openai", **fields):
        unique = f"{name}_{uuid.uuid4().hex[:8]}"
        model = server.model.add(steps, provider=provider)
        return Agent(name=unique, model=model, **loop_field | fields)

    return make


@pytest.fixture(params=["openai", "grok", "anthropic"])
def make_for_provider(request, make_agent):
    """As `make_agent`, for each of the three request formats."""
    return functools.partial(make_agent, provider=request.param)


@pytest.fixture
def make_team(loop_field):
    """A team with no model of its own."""

    def make(strategy, *members, **fields):
        name = f"team_{uuid.uuid4().hex[:8]}"
        return Agent(name=name, strategy=strategy, agents=members, **loop_field | fields)

    return make


@pytest.fixture
def sent(server):
    """What the model of an agent, or of a guardrail, was sent."""
    return lambda owner: server.model.requests_to(owner.model)


@pytest.fixture
def call_order(server):
    """Which of some agents' models were called, in order."""

    def order(*agents):
        by_model = {agent.model.removeprefix("openai/"): agent for agent in agents}
        return [by_model[each.model] for each in server.model.requests if each.model in by_model]

    return order


@pytest.fixture
async def gate():
    gate = Gate()
    yield gate
    gate.open()
