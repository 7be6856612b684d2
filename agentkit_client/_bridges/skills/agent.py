"""A skill as a native agent."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from agentkit_client import _codec
from agentkit_client._bridges.naming import agent_name, tool_name
from agentkit_client._bridges.skills import tools
from agentkit_client._bridges.skills.files import Files, Folder
from agentkit_client._definition.agent import Agent
from agentkit_client.errors import DefinitionError

_MAIN_FILE = "skill.md"
_AGENT_SUFFIX = "-agent.md"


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
    found = list(tools.scripts(name, files, approval_required=approval_required))
    if readable := [path for path in files.paths if path not in (main, *member_files)]:
        found.append(tools.reader(name, files, readable))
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
