"""Letting a model run code and commands on this machine. None of this is a sandbox."""

import asyncio
import contextlib
import os
import shlex
import signal
import subprocess
import sys
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import anyio
from anyio.abc import ByteReceiveStream, Process

from agentkit_client._definition import names
from agentkit_client._definition.context import ToolContext
from agentkit_client._definition.tool import Tool
from agentkit_client.errors import DefinitionError

_INTERPRETERS = {
    "python": (sys.executable, "-I", "-c"),
    "bash": ("bash", "-c"),
    "javascript": ("node", "-e"),
}
_INHERITED = ("PATH", "HOME", "LANG", "LC_ALL", "TMPDIR")


@dataclass(frozen=True, kw_only=True)
class _ProcessLimits:
    timeout: float = 30.0
    max_output_bytes: int = 20_000
    working_dir: str | os.PathLike[str] | None = None
    approval_required: bool = False

    def __post_init__(self) -> None:
        if self.timeout <= 0 or self.max_output_bytes <= 0:
            raise self._error("timeout and max_output_bytes must be above zero")

    def _error(self, problem: str) -> DefinitionError:
        return DefinitionError(f"{type(self).__name__}: {problem}")

    def _tool(self, method: Callable[..., Any], name: str, description: str) -> Tool[..., Any]:
        """With a bound method, two tools that are made of one config are equal."""
        return Tool(
            method, name=name, description=description, approval_required=self.approval_required
        )

    async def _run(self, command: Sequence[str], context: ToolContext) -> dict[str, Any]:
        inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        env, output = {**inherited, **context.credentials}, bytearray()
        async with process_group(command, cwd=self.working_dir, env=env) as process:
            with anyio.move_on_after(self.timeout) as clock:
                await read_up_to(self.max_output_bytes, process.stdout, output)
                await process.wait()
        return {
            "exit_code": process.returncode,
            "output": output[: self.max_output_bytes].decode(errors="replace"),
            "truncated": len(output) > self.max_output_bytes,
            "timed_out": clock.cancelled_caught,
        }


@dataclass(frozen=True)
class CodeExecutionConfig(_ProcessLimits):
    """Gives an agent the tool `<agent>_execute_code`. The code can do all that this process can.

    Attributes:
        allowed_languages: Any of `python`, `bash` and `javascript`.
        timeout (float): Seconds after which the program and its children are killed.
        max_output_bytes (int): How much of the output the model is shown.
        working_dir (str | PathLike | None): Where the program runs.
        approval_required (bool): Pause the run for a person before each call.
    """

    allowed_languages: Sequence[str] = ("python",)

    def __post_init__(self) -> None:
        super().__post_init__()
        languages = tuple(name.strip().lower() for name in names.many(self.allowed_languages))
        object.__setattr__(self, "allowed_languages", languages)
        if not languages or not _INTERPRETERS.keys() >= set(languages):
            raise self._error(f"allowed_languages must be among {', '.join(_INTERPRETERS)}")

    def tool_for(self, agent_name: str) -> Tool[..., Any]:
        """The tool that an agent of this name gets."""
        description = (
            f"Run a program in {' or '.join(self.allowed_languages)} and get what it prints. "
            "No variable or import carries over to the next call."
        )
        return self._tool(self._execute, f"{agent_name}_execute_code", description)

    async def _execute(self, code: str, context: ToolContext, language: str = "") -> dict[str, Any]:
        language = language.strip().lower() or self.allowed_languages[0]
        if language not in self.allowed_languages:
            raise PermissionError(f"the allowed languages are {', '.join(self.allowed_languages)}")
        return await self._run([*_INTERPRETERS[language], code], context)


@dataclass(frozen=True)
class CliConfig(_ProcessLimits):
    """Gives an agent the tool `<agent>_run_command`. The model chooses the arguments freely.

    It also takes the limits of `CodeExecutionConfig`.

    Attributes:
        allowed_commands: The programs that may run, exactly as the model must name them.
        allow_shell: Run any command line in `sh`, in place of a list of allowed commands.
    """

    allowed_commands: Sequence[str] = ()
    _: KW_ONLY
    allow_shell: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "allowed_commands", names.many(self.allowed_commands))
        if bool(self.allowed_commands) == self.allow_shell:
            raise self._error(
                "pass either allowed_commands or allow_shell=True; no list can hold a shell back"
            )

    def tool_for(self, agent_name: str) -> Tool[..., Any]:
        """The tool that an agent of this name gets."""
        listed = f"Only {', '.join(self.allowed_commands)} may run, and there is no shell."
        where = "It runs in sh." if self.allow_shell else listed
        description = f"Run a command and get what it prints. {where}"
        return self._tool(self._command, f"{agent_name}_run_command", description)

    async def _command(
        self, command: str, context: ToolContext, args: tuple[str, ...] = ()
    ) -> dict[str, Any]:
        if self.allow_shell:
            return await self._run(["sh", "-c", f"{command} {shlex.join(args)}"], context)
        words = [*shlex.split(command), *args]
        if not words or words[0] not in self.allowed_commands:
            raise PermissionError(f"the allowed commands are {', '.join(self.allowed_commands)}")
        return await self._run(words, context)


@contextlib.asynccontextmanager
async def process_group(command: Sequence[str], **options: Any) -> AsyncIterator[Process]:
    options = {"stdin": subprocess.DEVNULL, "stderr": subprocess.STDOUT} | options
    # A start that is cancelled halfway kills the program, but not the children that it has by then.
    starting = asyncio.create_task(anyio.open_process(command, start_new_session=True, **options))
    try:
        yield await asyncio.shield(starting)
    finally:
        with anyio.CancelScope(shield=True):
            process = await starting
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.aclose()


async def read_up_to(most: int, stream: ByteReceiveStream | None, output: bytearray) -> None:
    """`output` ends longer than `most` if there was more."""
    assert stream is not None
    async for chunk in stream:  # read to the end, or a full pipe would block the process
        if len(output) <= most:
            output += chunk
