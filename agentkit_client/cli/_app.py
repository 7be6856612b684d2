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
    answers,
    deployment,
    dev,
    doctor,
    erasing,
    inbox,
    inspection,
    plan,
    run_and_watch,
    schedules,
    show,
    steering,
)
from agentkit_client.cli._exits import CommandError, exit_code
from agentkit_client.cli._options import PROGRAM
from agentkit_client.cli._signals import synchronous
from agentkit_client.errors import AgentError

_PANELS: dict[str, dict[str, Callable[..., Any]]] = {
    "Runs": {
        "run": run_and_watch.run,
        "watch": run_and_watch.watch,
        "retry": run_and_watch.retry,
        "status": inspection.status,
        "show": show.show,
        "list": inspection.list_runs,
        "delete": erasing.delete,
        "prune": erasing.prune,
    },
    "Answering and steering": {
        "inbox": inbox.inbox,
        "approve": answers.approve,
        "deny": answers.deny,
        "reject": answers.reject,
        "respond": answers.respond,
        "signal": steering.signal,
        "send": steering.send,
        "stop": steering.stop,
        "cancel": steering.cancel,
    },
    "Agents": {
        "plan": plan.plan,
        "deploy": deployment.deploy,
        "serve": deployment.serve,
        "versions": deployment.versions,
        "rollback": deployment.rollback,
    },
    "The server": {"dev": dev.dev, "doctor": doctor.doctor},
    "AgentKit": {"invoke": agentkit.invoke, "host": agentkit.host},
}
_SCHEDULE_COMMANDS: dict[str, Callable[..., Any]] = {
    "add": schedules.add,
    "list": schedules.list_schedules,
    "pause": schedules.pause,
    "resume": schedules.resume,
    "remove": schedules.remove,
}
_SERVERS = ("serve", "dev")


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
        for name, command in commands.items():
            register = app.command(name, rich_help_panel=panel)
            if inspect.iscoroutinefunction(command):
                register(synchronous(command, runs_until_stopped=name in _SERVERS))
            else:
                register(command)
    schedule = typer.Typer(help="Start agents at set times.", no_args_is_help=True)
    for name, command in _SCHEDULE_COMMANDS.items():
        schedule.command(name)(synchronous(command, runs_until_stopped=False))
    app.add_typer(schedule, name="schedule", rich_help_panel="Agents")
    return app


def _check_encoding(arguments: list[str]) -> None:
    for argument in arguments:
        try:
            argument.encode()
        except UnicodeEncodeError:
            raise CommandError(f"the argument {argument!r} is not UTF-8 text") from None
