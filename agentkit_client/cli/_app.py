"""The commands, gathered into one program."""

import inspect
import io
import logging
import sys
from collections.abc import Callable
from typing import Any

import typer

from agentkit_client.cli import _output
from agentkit_client.cli._commands import (
    agentkit,
    deployment,
    pauses,
    plan,
    run_and_watch,
    runs,
    schedules,
    server,
    show,
    steering,
)
from agentkit_client.cli._exits import CommandError, exit_code, synchronous
from agentkit_client.cli._options import PROGRAM
from agentkit_client.errors import AgentError

_PANELS: dict[str, list[Callable[..., Any]]] = {
    "Runs": [
        run_and_watch.run,
        run_and_watch.watch,
        run_and_watch.retry,
        runs.status,
        show.show,
        runs.list_,
        runs.delete,
        runs.prune,
    ],
    "Answering and steering": [
        pauses.inbox,
        pauses.approve,
        pauses.deny,
        pauses.reject,
        pauses.respond,
        steering.signal,
        steering.send,
        steering.stop,
        steering.cancel,
    ],
    "Agents": [
        plan.plan,
        deployment.deploy,
        deployment.serve,
        deployment.versions,
        deployment.rollback,
    ],
    "The server": [server.dev, server.doctor],
    "AgentKit": [agentkit.invoke, agentkit.host],
}
_SCHEDULING = (schedules.add, schedules.list_, schedules.pause, schedules.resume, schedules.remove)


def run_app() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # an emoji must not cost the answer
    logger = logging.getLogger("agentkit_client")
    logger.addHandler(_output.LogLines())
    logger.propagate = False
    try:
        _check_encoding(sys.argv[1:])
        _build()(prog_name=PROGRAM)
    except (CommandError, AgentError) as error:
        _output.tell_error(str(error))
        sys.exit(exit_code(error))


def _build() -> typer.Typer:
    app = typer.Typer(
        help="Run, follow and answer durable agents on a file, Conductor or AgentKit.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for panel, commands in _PANELS.items():
        for command in commands:
            _register(app, command, panel)
    schedule = typer.Typer(help="Start agents at set times.", no_args_is_help=True)
    for command in _SCHEDULING:
        _register(schedule, command)
    app.add_typer(schedule, name="schedule", rich_help_panel="Agents")
    return app


def _register(app: typer.Typer, command: Callable[..., Any], panel: str | None = None) -> None:
    name = command.__name__.removesuffix("_")
    if inspect.iscoroutinefunction(command):
        command = synchronous(command, runs_until_stopped=name in ("serve", "dev"))
    app.command(name, rich_help_panel=panel)(command)


def _check_encoding(arguments: list[str]) -> None:
    for argument in arguments:
        try:
            argument.encode()
        except UnicodeEncodeError:
            raise CommandError(f"the argument {argument!r} is not UTF-8 text") from None
