"""Reading a `SKILL.md`."""

import re
from dataclasses import dataclass
from typing import Any

import msgspec

from agentkit_client._extras import needs_extra
from agentkit_client.errors import DefinitionError

with needs_extra("skills"):
    import yaml

_PARTS = re.compile(r"(?P<lead>\s*)---[ \t]*\n(?P<head>.*?)^---[ \t]*$(?P<body>.*)", re.S | re.M)
_SETTING = re.compile(r"^(?P<key>[\w-]+):[ \t]+(?P<value>[^\s#].*(\n+[ \t]+\S.*)*)", re.M)


class _FrontMatter(msgspec.Struct):
    name: str | None = None
    description: str | None = None
    model: str | None = None
    params: dict[str, Any] | None = None
    hooks: Any = None


@dataclass(frozen=True, kw_only=True)
class Document:
    """A skill's front matter and instructions.

    Attributes:
        params: The default of each parameter that it declares.
        text: The whole, laid out as the server's stricter reader needs it.
    """

    name: str | None
    description: str | None
    model: str | None
    params: dict[str, Any]
    body: str
    text: str


def decode(data: bytes, where: str) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise DefinitionError(f"{where} is not UTF-8 text: save it as UTF-8") from error


def parse(text: str, where: str) -> Document:
    parts = _PARTS.fullmatch(re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff")))
    if parts is None:
        raise DefinitionError(f"{where} must begin with front matter between two '---' lines")
    settings = parts["head"].replace("\xa0", " ")  # as pasted from a web page
    settings = _SETTING.sub(_as_valid_yaml, settings)
    # Padded, so that an error gives the line's number in the file.
    head = _front_matter("\n" * (parts["lead"].count("\n") + 1) + settings, where)
    if head.hooks:
        raise DefinitionError(f"{where} has hooks, which only Claude Code runs: remove them")
    if not (body := parts["body"].strip()):
        raise DefinitionError(f"{where} has no instructions below its front matter")
    return Document(
        name=head.name,
        description=head.description and head.description.strip(),
        model=head.model,
        params={name: _default(value) for name, value in (head.params or {}).items()},
        body=body,
        text=f"---\n{settings}---\n{body}\n",
    )


def _as_valid_yaml(setting: re.Match[str]) -> str:
    """Claude Code reads `argument-hint: [file] [format]` as text, so people leave it unquoted."""
    if setting["key"] == "params":  # which must be YAML, and whose error then has its line
        return setting[0]
    try:
        yaml.load(setting[0], yaml.BaseLoader)
    except yaml.YAMLError:
        text = msgspec.json.encode(" ".join(setting["value"].split())).decode()
        return f"{setting['key']}: {text}" + "\n" * setting[0].count("\n")
    return setting[0]


def _front_matter(text: str, where: str) -> _FrontMatter:
    try:
        # BaseLoader keeps every scalar as it was typed: a skill may be called 2048, or "no".
        return msgspec.convert(yaml.load(text, yaml.BaseLoader) or {}, _FrontMatter)
    except (yaml.YAMLError, msgspec.ValidationError) as error:
        raise DefinitionError(f"the front matter of {where} is not valid: {error}") from error


def _default(declared: Any) -> Any:
    return declared.get("default") if isinstance(declared, dict) else declared
