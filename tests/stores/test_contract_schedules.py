"""Schedules."""

from contextlib import suppress

import pytest

from agentkit_client import AgentNotFoundError, DefinitionError
from agentkit_client._engine.start import Start
from tests.stores.support import DONE, definition, eventually, unique

pytestmark = pytest.mark.every_store


@pytest.fixture
async def save(here):
    deployed, names = await here.store.deploy(definition(here.agent)), set()

    async def save(name=None, prompt="go", deployed=deployed, **options):
        options = {"cron": "@yearly", "timezone": "UTC", "follows_latest": True} | options
        saved = await here.store.schedules.save(name, deployed, Start(prompt=prompt), **options)
        names.add(saved.name)
        return saved

    yield save
    for name in names:
        with suppress(AgentNotFoundError):
            await here.store.schedules.remove(name)


async def test_a_schedule_is_replaced_stays_paused_and_is_removed(there, save):
    name, schedules = unique("daily"), there.store.schedules
    made = await save(f" {name} ", cron=" 0  9 1 1 *\n", timezone="Europe/Oslo")
    assert (made.name, made.agent_name, made.prompt) == (name, there.agent, "go")
    assert (made.cron, made.timezone, made.version) == ("0 9 1 1 *", "Europe/Oslo", None)
    assert made in await schedules.all()

    assert (await schedules.set_paused(name, paused=True)).paused
    replaced = await save(name, "go on", follows_latest=False)
    assert (replaced.prompt, replaced.paused, replaced.version) == ("go on", True, 1)
    assert not (await schedules.set_paused(name, paused=False)).paused

    assert (await schedules.remove(name)).prompt == "go on"
    assert name not in [each.name for each in await schedules.all()]
    with pytest.raises(AgentNotFoundError, match=f"no agent has a schedule named '{name}'"):
        await schedules.remove(name)


async def test_the_default_name_comes_from_the_arguments(save):
    first, again, other = await save(), await save(), await save(prompt="other")
    assert first.name == again.name != other.name


async def test_another_agents_schedule_is_not_replaced(here, save):
    made = await save(unique("daily"))
    other = await here.store.deploy(definition(unique("other")))

    with pytest.raises(DefinitionError, match=f"belongs to agent '{here.agent}'"):
        await save(made.name, deployed=other)

    assert made in await here.store.schedules.all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cron": "0 25 * * *"}, "is not valid"),
        ({"timezone": "Oslo"}, "not an IANA name"),
        ({"name": "a/b"}, "schedule name"),
    ],
)
async def test_bad_arguments_are_refused(save, options, message):
    with pytest.raises(DefinitionError, match=message):
        await save(**options)


async def test_each_time_starts_one_run_however_many_serve(here, there, save):
    there.leases = here.leases
    here.serve()
    there.serve()
    before = here.store.now()

    made = await save(cron="* * * * * *")
    leases = [await here.lease() for _ in range(3)]

    assert here.store.now() - before > 2  # three times cannot come sooner
    assert {lease.run.start.prompt for lease in leases} == {"go"}
    await here.store.schedules.remove(made.name)
    for lease in leases:
        await lease.end([], DONE)

    async def are_listed():
        return {lease.run.id for lease in leases} <= set(await here.run_ids(schedule=made.name))

    await eventually(are_listed, True)


async def test_a_run_has_the_latest_version_unless_one_was_named(here, save):
    await save(prompt="latest", cron="* * * * * *")
    await save(prompt="named", cron="* * * * * *", follows_latest=False)
    await here.store.deploy(definition(here.agent, 2))
    deployed_at, seen = here.store.now(), {}
    here.serve()

    while len(seen) < 2:
        run = (await here.lease()).run
        if run.created_at > deployed_at:
            seen[run.start.prompt] = run.version, run.definition

    assert seen == {"latest": (2, definition(here.agent, 2)), "named": (1, definition(here.agent))}
