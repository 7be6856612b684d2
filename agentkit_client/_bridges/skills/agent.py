"""A skill as a native agent, whose tools read its files and run its scripts."""

import os
import shlex
import subprocess
import sys
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path, PurePosixPath
from typing import Any

import anyio

from agentkit_client import _codec
from agentkit_client._bridges.naming import agent_name, tool_name
from agentkit_client._bridges.skills.files import Files, Folder
from agentkit_client._definition.agent import Agent
from agentkit_client._definition.commands import process_group, read_up_to
from agentkit_client._definition.tool import Tool
from agentkit_client._engine.store import MAX_ENTRY_BYTES
from agentkit_client.errors import DefinitionError

_MAIN_FILE = "skill.md"
_AGENT_SUFFIX = "-agent.md"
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


def load_skill(
    folder: str | os.PathLike[str],
    *,
    model: str | None = None,
    params: Mapping[str, Any] | None = None,
    approval_required: bool = False,
) -> Agent[Any]:
    """The agent that a skill folder describes. Needs the `skills` extra.

    `SKILL.md` gives its name and instructions. Each program under `scripts/` and each
    `<name>-agent.md` becomes a tool, and one more tool reads the folder's files.

    Args:
        folder: The folder, or the `SKILL.md` in it.
        model: `provider/model`. Needed unless the front matter has one.
        params: Values for the parameters that the front matter declares.
        approval_required: Pause the run for a person before each script.

    Raises:
        DefinitionError: The folder holds no valid skill.
    """
    path = Path(folder).expanduser()
    root = path.parent if path.name.lower() == _MAIN_FILE else path
    try:
        return skill_agent(
            Folder(root),
            default_name=root.resolve().name,
            model=model,
            params=params or {},
            approval_required=approval_required,
        )
    except OSError as error:
        raise DefinitionError(f"the skill at {root} cannot be read: {error}") from error


def skill_agent(
    files: Files,
    *,
    default_name: str,
    model: str | None,
    params: Mapping[str, Any],
    approval_required: bool,
    member_models: Mapping[str, str] | None = None,
    other_skills: Sequence[Agent[Any]] = (),
) -> Agent[Any]:
    from agentkit_client._bridges.skills.document import decode, parse

    main = next((path for path in files.paths if path.lower() == _MAIN_FILE), None)
    if main is None:
        raise DefinitionError(f"there is no SKILL.md in {files.label}")
    where = f"{files.label}/{main}"
    document = parse(decode(files.read(main), where), where)
    name = agent_name(document.name or default_name)
    if (model := model or document.model) is None:
        raise DefinitionError(f"the skill {name!r} needs a model: pass model='provider/model'")
    if unknown := sorted(params.keys() - document.params.keys()):
        raise DefinitionError(f"{where} declares no parameter {unknown[0]!r}")

    member_files = [p for p in files.paths if p.endswith(_AGENT_SUFFIX) and "/" not in p]
    found = list(_scripts(name, files, approval_required=approval_required))
    if readable := [path for path in files.paths if path not in (main, *member_files)]:
        found.append(_reader(name, files, readable))
    members = []
    for path in member_files:
        role = path.removesuffix(_AGENT_SUFFIX)
        member: Agent[Any] = Agent(
            name=agent_name(f"{name}_{role}"),
            model=(member_models or {}).get(role, model),
            description=f"Ask the {role} agent",
            instructions=decode(files.read(path), f"{files.label}/{path}").strip(),
        )
        members.append(member.as_tool(name=tool_name(name, role)))
    return Agent(
        name=name,
        model=model,
        description=document.description,
        instructions=_instructions(document.body, {**document.params, **params}),
        tools=[*found, *members, *(skill.as_tool() for skill in other_skills)],
    )


def _instructions(body: str, params: Mapping[str, Any]) -> str:
    lines = [
        f"- {key}: {_codec.to_text(value)}" for key, value in params.items() if value is not None
    ]
    return "\n".join([body, "", "Parameters:", *lines]) if lines else body


def _reader(skill: str, files: Files, readable: Sequence[str]) -> Tool[..., Any]:
    def read(path: str) -> str:
        relative = PurePosixPath(path.strip().replace("\\", "/")).as_posix()
        if relative not in readable:
            raise FileNotFoundError(f"the skill has no file {path!r}")
        return files.read(relative).decode("utf-8-sig")

    description = f"Read one of this skill's text files: {', '.join(readable)}"
    return Tool(read, name=tool_name(skill, _READER), description=description)


def _scripts(skill: str, files: Files, *, approval_required: bool) -> Iterator[Tool[..., Any]]:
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
                _runner(files, [*interpreter, str(path)]),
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


def _runner(files: Files, script: list[str]) -> Callable[..., Awaitable[str]]:
    async def run(arguments: Sequence[str] = ()) -> str:
        said, complaints = bytearray(), bytearray()
        async with (
            files.on_disk() as folder,
            process_group([*script, *arguments], cwd=folder, stderr=subprocess.PIPE) as process,
        ):
            async with anyio.create_task_group() as reading:
                reading.start_soon(read_up_to, MAX_ENTRY_BYTES, process.stdout, said)
                reading.start_soon(read_up_to, MAX_ENTRY_BYTES, process.stderr, complaints)
            code = await process.wait()
        if code:
            text = (said + complaints).decode(errors="replace")
            raise ChildProcessError(f"exit code {code}: {text}")
        return said.decode(errors="replace")

    return run
