"""Deploying, serving and scheduling agents, and the versions that their open runs still use."""

import contextlib
import logging
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

import anyio
import msgspec

from agentkit_client._definition import names
from agentkit_client._engine.code import shown
from agentkit_client._engine.start import Start
from agentkit_client._engine.store import Deployed, Queue, Stop
from agentkit_client._run.cron import Timetable
from agentkit_client._run.listings import AgentVersion, Schedule
from agentkit_client._run.start_options import StartOptions, check_options
from agentkit_client._runtime.catalog import (
    InWorker,
    OnServer,
    Resolved,
    is_own,
    name_of,
    shared_queue,
    spec_in,
)
from agentkit_client._runtime.session import Session
from agentkit_client._runtime.starts import start_of
from agentkit_client._runtime.worker import Claim, Equipment
from agentkit_client.errors import (
    AgentAPIError,
    AgentError,
    AgentNotFoundError,
    DefinitionError,
    UnsupportedError,
)
from agentkit_client.results import DeploymentInfo, Status
from agentkit_client.wire import CompileResponse

logger = logging.getLogger("agentkit_client.releases")

_LISTED = 20
_READ_AT_DEPLOY = 100  # runs, since every process deploys as it starts
_NOT_FOR_A_SCHEDULE = {
    "idempotency_key": "every run would join the first",
    "model": "give the agent that model",
    "max_duration": "give the agent a timeout",
    "deps": "give them to the runtime that serves the agent",
}


async def deploy(session: Session, agent: Resolved) -> DeploymentInfo:
    if isinstance(agent, OnServer):
        return await session.on_server(agent.name).deploy(agent.source)
    _check_is_named(agent)
    deployed = await session.store.deploy(agent.program.definition)
    if deployed.version > 1:
        await _warn_of_stranded_runs(session, agent, deployed.version)
    return _described(deployed)


async def plan(session: Session, agent: Resolved) -> CompileResponse:
    if isinstance(agent, OnServer):
        return await session.on_server(agent.name).plan(agent.source)
    data = agent.program.definition.data
    described = msgspec.json.decode(data)["agent"]
    return CompileResponse(workflow_def=described, required_workers=needs_of(data))


async def serve(
    session: Session,
    given: Sequence[object],
    on_failure: Callable[[AgentError], None],
    until: contextlib.ExitStack,
) -> None:
    """Deploy agents, and serve their runs until `until` is closed."""
    agents = [await session.resolve(each) for each in given]
    for agent in agents:
        if isinstance(agent, InWorker):
            _check_is_named(agent)
        if any(each.name == agent.name and each.source is not agent.source for each in agents):
            raise DefinitionError(f"two different agents are named {agent.name!r}")
    session.on_failure.append(on_failure)
    until.callback(session.on_failure.remove, on_failure)
    if on_server := [each.source for each in agents if isinstance(each, OnServer)]:
        await session.on_server("on_server").serve(on_server, on_failure, until)
    for source, agent in zip(given, agents, strict=True):
        if isinstance(agent, InWorker):
            version = (await deploy(session, agent)).version
            until.enter_context(session.catalog.serving(source, agent)).version = version
            claim = Claim(Equipment(agent.program), on_failure)
            for queue in (Queue(agent.name), *([] if is_own(agent.queue) else [agent.queue])):
                until.callback(session.runs.worker.claim(queue, claim))
            until.callback((scope := anyio.CancelScope()).cancel)
            session.supervisor.spawn(partial(_take_up_neglected, session, agent.name, claim, scope))
            if session.server_loop:
                await session.server_loop.serve_old_runs(agent.source, until)


async def schedule(
    session: Session,
    given: object,
    prompt: str,
    options: StartOptions,
    cron: str,
    timezone: object,
    name: str | None,
) -> Schedule:
    """Its start is checked as any start is."""
    check_options(prompt, options)
    for option, instead in _NOT_FOR_A_SCHEDULE.items():
        if options.get(option) is not None:
            raise UnsupportedError(f"a schedule takes no {option}: {instead}")
    timetable = Timetable.checked(cron, timezone)
    if not isinstance(agent := await session.resolve_or_name(given), str):
        await deploy(session, agent)
    deployed = await session.store.deployed(name_of(agent), options.get("version"))
    store = partial(
        session.store.schedules.save,
        name,
        deployed,
        cron=timetable.cron,
        timezone=timetable.timezone,
        follows_latest=options.get("version") is None,
    )
    if deployed.definition is None:
        loop = session.on_server(deployed.name)
        request = await loop.scheduled_start(deployed.name, prompt, options)
        return await store(Start(prompt=prompt, context=request["input"]), request=request)
    if spec_in(deployed.definition.data).is_stateful:
        raise UnsupportedError(
            f"agent {deployed.name!r} is stateful, so the process that starts a run must serve it, "
            "and a schedule is no process"
        )
    return await store(await start_of(deployed.definition, prompt, options, None))


async def versions(session: Session, agent: Resolved | str) -> list[AgentVersion]:
    """The latest twenty and any older one with open runs, newest first."""
    name = name_of(agent)
    latest = (await session.store.deployed(name)).version
    open_runs = await _open_runs(session, name)
    found = []
    for version in sorted({*open_runs, *range(latest, max(latest - _LISTED, 0), -1)}, reverse=True):
        with contextlib.suppress(AgentNotFoundError):
            deployed = await session.store.deployed(name, version)
            missing = [] if isinstance(agent, str) else await _missing(session, agent, deployed)
            found.append(
                AgentVersion(
                    version=version,
                    created_at=deployed.created_at,
                    open_runs=open_runs[version],
                    missing_workers=missing,
                )
            )
    return found


async def roll_back(session: Session, name: str, version: int | None) -> DeploymentInfo:
    if version is None and not (version := (await session.store.deployed(name)).version - 1):
        raise DefinitionError(f"agent {name!r} has only one version")
    if (definition := (await session.store.deployed(name, version)).definition) is None:
        return await session.on_server(name).rollback(name, version)
    return _described(await session.store.deploy(definition))


def needs_of(data: bytes) -> list[str]:
    return sorted(set(map(shown, spec_in(data).needs)))


async def _take_up_neglected(
    session: Session, agent: str, claim: Claim, scope: anyio.CancelScope
) -> None:
    """Serve the runs that an earlier release started as an object, once nobody else does.

    A definition that was never deployed is somebody's trial, and must not get our tools.
    """
    patience, held = session.limits.stall_after / 2, dict[Queue, Stop]()
    released: dict[int, Queue | None] = {}
    try:
        with scope:
            while True:
                with contextlib.suppress(AgentError):
                    found = await session.store.neglected(agent, patience)
                    wanted = {each for each in found if each.label and not is_own(each)}
                    if wanted:
                        await _learn_queues(session, agent, released)
                        wanted &= set(released.values())
                    for queue in held.keys() - wanted:
                        held.pop(queue)()
                    for queue in wanted - held.keys():
                        held[queue] = session.runs.worker.claim(queue, claim)
                await anyio.sleep(patience)
    finally:
        for release in held.values():
            release()


async def _learn_queues(session: Session, agent: str, by_version: dict[int, Queue | None]) -> None:
    for version in range(1, (await session.store.deployed(agent)).version + 1):
        if version not in by_version:
            definition = None
            with contextlib.suppress(AgentNotFoundError):
                definition = (await session.store.deployed(agent, version)).definition
            by_version[version] = shared_queue(definition) if definition else None


async def _warn_of_stranded_runs(session: Session, agent: InWorker, latest: int) -> None:
    try:
        for version, count in (await _open_runs(session, agent.name, _READ_AT_DEPLOY)).items():
            if version != latest:
                deployed = await session.store.deployed(agent.name, version)
                if missing := await _missing(session, agent, deployed):
                    logger.warning(
                        "agent %r has %d open run(s) of version %d, which may need %s; "
                        "keep a process with that version's code up until they have ended",
                        agent.name,
                        count,
                        version,
                        ", ".join(map(repr, missing)),
                    )
    except AgentAPIError as error:  # a server may have no search index
        logger.warning("cannot find the open runs of agent %r: %s", agent.name, error)


async def _open_runs(session: Session, name: str, most_read: int | None = None) -> Counter[int]:
    """By version. One that was started as an object must be read, to see if that was deployed."""
    runs = [
        run
        for status in (Status.RUNNING, Status.PAUSED)
        async for run in session.store.runs({"agent": name, "status": status})
    ]
    counts = Counter(run.version for run in runs if run.version > 0)
    if as_objects := [run.execution_id for run in runs if run.version <= 0][:most_read]:
        await _learn_queues(session, name, released := dict[int, Queue | None]())
        version_of = {queue: version for version, queue in released.items() if queue}
        for run_id in as_objects:
            with contextlib.suppress(AgentNotFoundError, KeyError):
                if record := await session.store.record(run_id):
                    counts[version_of[shared_queue(record.definition)]] += 1
    return counts


async def _missing(session: Session, agent: Resolved, deployed: Deployed) -> list[str]:
    if deployed.definition is None:
        return await session.on_server(agent.name).missing_workers(agent.source, deployed.version)
    if isinstance(agent, OnServer):
        return needs_of(deployed.definition.data)
    return agent.program.code.lacks(spec_in(deployed.definition.data).needs)


def _check_is_named(agent: InWorker) -> None:
    if agent.name != (kind := names.owner_of(agent.name)):
        raise DefinitionError(
            f"a {kind} agent needs a name to be deployed: "
            "use agentkit_client.frameworks.Passthrough(agent, name=...)"
        )


def _described(deployed: Deployed) -> DeploymentInfo:
    needs = needs_of(deployed.definition.data) if deployed.definition else []
    return DeploymentInfo(deployed.name, needs, deployed.version)
