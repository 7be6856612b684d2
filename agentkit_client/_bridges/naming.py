"""Names that other frameworks allow, as names that the server can take.

These spellings end up in deployed definitions, so they can never change.
"""

import re
import zlib

_LONGEST_TOOL_NAME = 64


def agent_name(name: str) -> str:
    """`Triage Agent` becomes `Triage_Agent`, and `code-review` becomes `code_review`."""
    words = re.findall(r"[A-Za-z0-9]+", name)
    if not words or words[0][0].isdigit():
        words.insert(0, "agent")
    if not name.isascii():  # the letters that were dropped may be all that tells two names apart
        words.append(_digest(name))
    return "_".join(words)


def tool_name(owner: str, role: str) -> str:
    """The name of a tool that belongs to one agent; task names are global to the server."""
    return _shortened(f"{owner}__{agent_name(role)}")


def foreign_tool_name(name: str) -> str:
    """`files.read` becomes `files_read`."""
    plain = re.sub(r"[^A-Za-z0-9_-]|^(?=[\d-])", "_", name)
    return _shortened(plain if name.isascii() else f"{plain}{_digest(name)}")


def _shortened(name: str) -> str:
    if len(name) <= _LONGEST_TOOL_NAME:
        return name
    digest = _digest(name)
    return f"{name[: _LONGEST_TOOL_NAME - len(digest)]}{digest}"


def _digest(name: str) -> str:
    return f"{zlib.crc32(name.encode()):08x}"
