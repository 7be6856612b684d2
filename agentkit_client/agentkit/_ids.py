"""User and session ids, which travel in headers and paths."""

import re

from agentkit_client.errors import DefinitionError

DEFAULT_USER = "agentkit_user"

_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9._:-]{0,127}")


def checked_id(name: str, value: object) -> str:
    """`value` without surrounding space. The error leaves it out, since it may be anything."""
    if not isinstance(value, str) or not _ID.fullmatch(value.strip()):
        raise DefinitionError(
            f"{name} must be text of 1 to 128 ASCII letters, digits or . _ : - "
            "that begins with a letter or digit"
        )
    return value.strip()
