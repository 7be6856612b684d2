"""The arguments and options that several commands take."""

import contextlib
import re
import shlex
import sys
from collections.abc import AsyncIterator
from datetime import timedelta
from typing import Annotated, Any

import msgspec
import typer

from agentkit_client import AgentHandle, AgentRuntime, _codec
from agentkit_client._runtime import stores
from agentkit_client._sqlite.location import path_of, unusable
from agentkit_client.cli import _targets
from agentkit_client.cli._exits import CommandError
from agentkit_client.cli._targets import Target

PROGRAM = "agentkit-client"
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_AGE = re.compile(
    r"(?P<number>\d+(\.\d+)?) ?(?P<unit>[smhdw]|(sec(ond)?|min(ute)?|hour|day|week)s?)"
)


def command_line(*arguments: str, url: str | None) -> str:
    """A command to copy. Pass `url` only if the user gave it as an option."""
    return shlex.join([PROGRAM, *arguments, *(["--url", url] if url else [])])


def text(given: str) -> str:
    """A prompt as it was typed, or for `-` as standard input holds it."""
    if given != "-":
        return given
    if sys.stdin is None or sys.stdin.isatty():
        raise CommandError("give a prompt as an argument, or pipe one in")
    sys.stdin.reconfigure(encoding="utf-8-sig", errors="strict", newline=None)  # type: ignore[union-attr]
    try:
        return sys.stdin.read().strip()
    except UnicodeDecodeError as error:
        raise CommandError(f"standard input is not UTF-8 text: {error}") from error


def json_object(option: str, data: str) -> dict[str, Any]:
    try:
        return msgspec.convert(_codec.parse_json(data), dict[str, Any])
    except ValueError as error:
        raise CommandError(f"{option} must be a JSON object: {error}") from error


def existing(url: str | None, **options: Any) -> AgentRuntime:
    """For a command that starts nothing, to which a mistyped path would look like an empty file."""
    runtime = AgentRuntime(url, **options)
    if stores.is_file(runtime.url) and not (path := path_of(runtime.url)).exists():
        raise unusable(path, "there is no such file")
    return runtime


@contextlib.asynccontextmanager
async def attached(url: str | None, run_id: str) -> AsyncIterator[AgentHandle[Any]]:
    async with existing(url) as runtime:
        yield await runtime.attach(run_id)


def age(given: str) -> timedelta | None:
    """Nobody can tell whether `M` is for minutes or months."""
    if (found := _AGE.fullmatch(given.strip().lower())) and not given.strip().endswith("M"):
        with contextlib.suppress(OverflowError):
            return timedelta(**{_UNITS[found["unit"][0]]: float(found["number"])})
    return None


def _above_zero(seconds: float | None) -> float | None:
    if seconds is not None and not seconds > 0:
        raise typer.BadParameter("it must be above zero")
    return seconds


AgentOrName = Annotated[
    Target,
    typer.Argument(
        parser=_targets.agent, metavar="AGENT", help="A deployed name, or module:attribute."
    ),
]
RunId = Annotated[str, typer.Argument(metavar="RUN", help="The run's execution id.")]
Prompt = Annotated[
    str,
    typer.Argument(
        parser=text,
        metavar="PROMPT",
        show_default=False,
        help="What to ask. Without it, or with -, standard input is read.",
    ),
]
Url = Annotated[
    str | None,
    typer.Option(
        "--url",
        metavar="URL",
        help="A server, or sqlite:///FILE. By default CONDUCTOR_SERVER_URL, then localhost:8080.",
    ),
]
By = Annotated[
    str | None, typer.Option("--by", metavar="NAME", help="Who decides, for the run's record.")
]
OfAgent = Annotated[str | None, typer.Option(metavar="NAME", help="Only this agent's.")]
Reason = Annotated[str | None, typer.Option(metavar="TEXT", help="Kept in the result.")]
Json = Annotated[bool, typer.Option("--json", help="Write JSON, one value a line.")]
Timeout = Annotated[
    float | None,
    typer.Option(metavar="SECONDS", callback=_above_zero, help="Stop waiting after this long."),
]
