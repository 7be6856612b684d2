"""Saving a schedule, whose start is checked as any start is."""

from functools import partial

from agentkit_client._engine.start import Start
from agentkit_client._run.cron import Timetable
from agentkit_client._run.listings import Schedule
from agentkit_client._run.start_options import StartOptions, check_options
from agentkit_client._runtime import releases, starts
from agentkit_client._runtime.catalog import name_of, spec_in
from agentkit_client._runtime.session import Session
from agentkit_client.errors import UnsupportedError

_NOT_FOR_A_SCHEDULE = {
    "idempotency_key": "every run would join the first",
    "model": "give the agent that model",
    "max_duration": "give the agent a timeout",
    "deps": "give them to the runtime that serves the agent",
}


async def save(
    session: Session,
    given: object,
    prompt: str,
    options: StartOptions,
    cron: str,
    timezone: object,
    name: str | None,
) -> Schedule:
    check_options(prompt, options)
    for option, instead in _NOT_FOR_A_SCHEDULE.items():
        if options.get(option) is not None:
            raise UnsupportedError(f"a schedule takes no {option}: {instead}")
    timetable = Timetable.checked(cron, timezone)
    if not isinstance(agent := await session.resolve_or_name(given), str):
        await releases.deploy(session, agent)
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
    return await store(await starts.start_of(deployed.definition, prompt, options, None))
