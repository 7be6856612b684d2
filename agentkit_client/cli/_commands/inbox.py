"""`inbox`: every open pause, across runs."""

from contextlib import aclosing
from datetime import UTC, datetime
from typing import Annotated

import typer
from rich.text import Text

from agentkit_client import AgentRuntime, Pause
from agentkit_client.cli import _output, _views
from agentkit_client.cli._asking import Outcome, ask, can_ask
from agentkit_client.cli._options import By, Json, Url, existing
from agentkit_client.cli._output import line

_UNITS = (("d", 86_400), ("h", 3_600), ("min", 60), ("s", 1))


async def inbox(
    agent: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only this agent's, and its members'.")
    ] = None,
    only_list: Annotated[bool, typer.Option("--list", help="Ask for no verdicts.")] = False,
    limit: Annotated[int, typer.Option(min=1, metavar="N", help="The most pauses to take.")] = 100,
    by: By = None,
    url: Url = None,
    json: Json = False,
) -> None:
    """Show what waits for a person, oldest first. At a terminal, ask about each."""
    async with existing(url) as runtime:
        pauses: list[Pause] = []
        async with aclosing(runtime.pauses(agent=agent)) as found:
            async for pause in found:
                pauses.append(pause)
                if len(pauses) > limit:
                    break
        pauses, has_more = pauses[:limit], len(pauses) > limit
        if json:
            for pause in pauses:
                _output.write_json(pause)
        elif only_list or not (can_ask() and _output.results_reach_a_terminal()):
            for pause in pauses:
                offered = _views.NextCommands(pause.root_id, url and runtime.url)
                _output.show(_heading(pause), *_views.pause(pause), *offered.answer(pause), line())
        elif pauses:
            await _walk_through(runtime, pauses, by)
    if has_more or not pauses:
        note = "More are waiting: raise --limit." if has_more else "Nothing is waiting."
        _output.tell(line((note, "dim")))


async def _walk_through(runtime: AgentRuntime, pauses: list[Pause], by: str | None) -> None:
    answered = 0
    for number, pause in enumerate(pauses, 1):
        _output.tell(line(f"{number} of {len(pauses)} · ") + _heading(pause), *_views.pause(pause))
        outcome = await ask(await runtime.attach(pause.root_id), pause, by=by, in_inbox=True)
        if outcome is Outcome.INPUT_ENDED:
            break
        if outcome is Outcome.ANSWERED:
            answered += 1
            _output.tell(line(("✓ sent", "green")))
        _output.tell(line())
    _output.tell(line(f"You answered {answered} of {len(pauses)}."))


def _heading(pause: Pause) -> Text:
    waited = f" · waiting for {_age(pause.created_at)}" if pause.created_at else ""
    return line((f"run {pause.root_id}{waited}", "dim"))


def _age(since: datetime) -> str:
    seconds = max(1, (datetime.now(UTC) - since).total_seconds())
    return next(f"{seconds // size:.0f} {unit}" for unit, size in _UNITS if seconds >= size)
