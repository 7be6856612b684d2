"""The tools through which a model reads a skill's files and runs its scripts."""

import shlex
import subprocess
import sys
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import PurePosixPath
from typing import Any

import anyio

from agentkit_client._bridges.naming import tool_name
from agentkit_client._bridges.skills.files import Files
from agentkit_client._definition.processes import process_group, read_up_to
from agentkit_client._definition.tool import Tool
from agentkit_client._engine.store import MAX_ENTRY_BYTES

_READER = "read_skill_file"
_SCRIPT_TIMEOUT = 300.0
_INTERPRETERS = {
    ".py": [sys.executable],
    ".sh": ["bash"],
    ".js": ["node"],
    ".mjs": ["node"],
    ".ts": ["node"],
    ".rb": ["ruby"],
    ".go": ["go", "run"],
}


def reader(skill: str, files: Files, readable: Sequence[str]) -> Tool[..., Any]:
    def read(path: str) -> str:
        relative = PurePosixPath(path.strip().replace("\\", "/")).as_posix()
        if relative not in readable:
            raise FileNotFoundError(f"the skill has no file {path!r}")
        return files.read(relative).decode("utf-8-sig")

    description = f"Read one of this skill's text files: {', '.join(readable)}"
    return Tool(read, name=tool_name(skill, _READER), description=description)


def scripts(skill: str, files: Files, *, approval_required: bool) -> Iterator[Tool[..., Any]]:
    taken = {tool_name(skill, _READER)}
    # Those in subfolders come last, so that they take no other script's name.
    for path in sorted(map(PurePosixPath, files.paths), key=lambda path: len(path.parts)):
        is_private = any(part.startswith("_") for part in path.parts)
        is_entry_point = path.parts[0] == "scripts" and len(path.parts) > 1 and not is_private
        if is_entry_point and (interpreter := _interpreter(files, path)):
            role = "/".join(path.with_suffix("").parts[1:])
            numbered = (tool_name(skill, f"{role} {n}" if n > 1 else role) for n in count(1))
            taken.add(name := next(each for each in numbered if each not in taken))
            yield Tool(
                _Script(files, path, interpreter).run,
                name=name,
                description=f"Run {path} with these command-line arguments, and get its output",
                approval_required=approval_required,
                timeout=_SCRIPT_TIMEOUT,
            )


def _interpreter(files: Files, path: PurePosixPath) -> list[str] | None:
    if known := _INTERPRETERS.get(path.suffix.lower()):
        return known
    first_line = files.read(str(path)).partition(b"\n")[0]
    return shlex.split(first_line[2:].decode()) if first_line.startswith(b"#!") else None


class _Script:
    def __init__(self, files: Files, path: PurePosixPath, interpreter: list[str]) -> None:
        self._files = files
        self._command = [*interpreter, str(path)]

    async def run(self, arguments: Sequence[str] = ()) -> str:
        command, said, complaints = [*self._command, *arguments], bytearray(), bytearray()
        async with (
            self._files.on_disk() as folder,
            process_group(command, cwd=folder, stderr=subprocess.PIPE) as process,
        ):
            async with anyio.create_task_group() as reading:
                reading.start_soon(read_up_to, MAX_ENTRY_BYTES, process.stdout, said)
                reading.start_soon(read_up_to, MAX_ENTRY_BYTES, process.stderr, complaints)
            code = await process.wait()
        if code:
            text = (said + complaints).decode(errors="replace")
            raise ChildProcessError(f"exit code {code}: {text}")
        return said.decode(errors="replace")
