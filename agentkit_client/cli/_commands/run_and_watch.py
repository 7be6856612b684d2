"""`run`, `watch` and `retry`: following a run until it ends, needs a person, or is left."""

import math
from collections.abc import Awaitable, Callable
from typing import Annotated, Any

import anyio
import typer

from agentkit_client import AgentHandle, AgentRuntime, Budget, Status, UnsupportedError
from agentkit_client.cli import _options, _targets
from agentkit_client.cli._exits import CommandError, Exit, briefly_outlasting_signals
from agentkit_client.cli._following import follow
from agentkit_client.cli._options import AgentOrName, By, Json, Prompt, RunId, Timeout, Url
from agentkit_client.cli._output import line, tell
from agentkit_client.cli._targets import Target
from agentkit_client.cli._views import NextCommands

AgentToServe = Annotated[
    Target | None,
    typer.Option(
        parser=_targets.code, metavar="MODULE:ATTRIBUTE", help="Serve this agent's tools too."
    ),
]
Wait = Annotated[
    bool, typer.Option("--wait", help="Leave pauses for others to answer, and keep following.")
]


def _budget(given: str) -> Budget:
    pairs = (each.partition("=") for each in given.split(",") if each.strip())
    try:
        limits: dict[str, Any] = {
            name.strip().replace("-", "_"): (float if "cost" in name else int)(limit)
            for name, _, limit in pairs
        }
        return Budget(**limits)
    except (TypeError, ValueError):
        raise typer.BadParameter(
            "give any of tokens=N, model_calls=N, tool_calls=N and cost=N, with commas between"
        ) from None


async def run(
    agent: AgentOrName,
    prompt: Prompt = "-",
    model: Annotated[
        str | None, typer.Option(metavar="PROVIDER/NAME", help="Another model, for this run.")
    ] = None,
    idempotency_key: Annotated[
        str | None, typer.Option(metavar="KEY", help="A repeat with this key joins the first run.")
    ] = None,
    private: Annotated[
        str | None, typer.Option(metavar="JSON", help="An object for tools, hidden from models.")
    ] = None,
    budget: Annotated[
        Budget | None,
        typer.Option(
            parser=_budget,
            metavar="LIMITS",
            help="Such as tokens=9000,model_calls=8,tool_calls=20.",
        ),
    ] = None,
    wait: Wait = False,
    by: By = None,
    timeout: Timeout = None,
    url: Url = None,
    json: Json = False,
) -> Exit:
    """Start an agent and follow it. Ctrl-C leaves the run open."""
    hidden = None if private is None else _options.json_object("--private", private)

    async def start(runtime: AgentRuntime) -> AgentHandle[Any]:
        return await runtime.start(
            agent.agent,
            prompt,
            model=model,
            idempotency_key=idempotency_key,
            private=hidden,
            budget=budget,
        )

    return await _follow(start, agent, wait, by, timeout, url, json)


async def watch(
    run_id: RunId,
    agent: AgentToServe = None,
    wait: Wait = False,
    by: By = None,
    timeout: Timeout = None,
    url: Url = None,
    json: Json = False,
) -> Exit:
    """Show a run so far, and follow it."""

    async def attach(runtime: AgentRuntime) -> AgentHandle[Any]:
        return await runtime.attach(run_id, agent=agent.agent if agent else None)

    return await _follow(attach, agent, wait, by, timeout, url, json)


async def retry(
    run_id: RunId,
    agent: AgentToServe = None,
    may_repeat: Annotated[
        bool, typer.Option("--may-repeat", help="Go on even if tool calls would be made again.")
    ] = False,
    wait: Wait = False,
    by: By = None,
    timeout: Timeout = None,
    url: Url = None,
    json: Json = False,
) -> Exit:
    """Go on from the step at which a run failed or was cancelled, and follow it."""

    async def take_up(runtime: AgentRuntime) -> AgentHandle[Any]:
        handle = await runtime.attach(run_id, agent=agent.agent if agent else None)
        try:
            await handle.retry(may_repeat=may_repeat)
        except UnsupportedError as error:
            raise CommandError(str(error).replace("may_repeat=True", "--may-repeat")) from error
        return handle

    return await _follow(take_up, agent, wait, by, timeout, url, json)


async def _follow(
    reach: Callable[[AgentRuntime], Awaitable[AgentHandle[Any]]],
    target: Target | None,
    wait: bool,
    by: str | None,
    timeout: float | None,
    url: str | None,
    json: bool,
) -> Exit:
    deadline = anyio.current_time() + (timeout or math.inf)
    async with AgentRuntime(url) as runtime:
        # Cut off at once, a start could leave behind a run whose id nobody knows.
        with briefly_outlasting_signals(deadline) as reaching:
            handle = await reach(runtime)
        if reaching.cancelled_caught:
            message = f"{runtime.url} did not confirm the run"
            if anyio.current_time() < deadline:
                listing = _options.command_line("list", url=None)
                tell(line(f"{message}. If it began all the same, `{listing}` shows it."))
                await anyio.sleep_forever()  # the signal takes effect here
            message += f" within {timeout:g} s"
            raise CommandError(message, Exit.TIMEOUT)

        served = target.name if target and not target.is_deployed else None
        offered = NextCommands(handle.execution_id, url and runtime.url, served)
        code = Exit.TIMEOUT
        try:
            with anyio.CancelScope(deadline=deadline) as following:
                code = await follow(
                    handle,
                    json=json,
                    on_unanswered=lambda pause: tell(*offered.answer(pause)),
                    wait=wait,
                    by=by,
                )
            if following.cancelled_caught:
                tell(line((f"No result after {timeout:g} s.", "yellow")))
            elif code is Exit.RUN_FAILED and not json:
                result = await handle.wait_for_result(check=False)
                if result.status is Status.FAILED and not result.rejected:
                    tell(*offered.retry())
            return code
        finally:  # after Ctrl-C and errors too, and before running tools are waited for
            if code not in (Exit.OK, Exit.RUN_FAILED):
                tell(*offered.come_back())
