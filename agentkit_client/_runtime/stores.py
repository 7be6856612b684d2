"""Which store a URL means."""

import os
import re

from agentkit_client._conductor.client import AgentClient
from agentkit_client._engine.store import Store
from agentkit_client._run.limits import Limits
from agentkit_client.errors import DefinitionError

_NAMESPACE = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")


def is_file(url: str | None) -> bool:
    return (url or "").lower().startswith("sqlite")


def store_at(where: AgentClient | str, limits: Limits, namespace: str | None) -> Store:
    """Each is imported on use, since a process needs only one."""
    if isinstance(where, str):
        from agentkit_client._sqlite.store import SqliteStore  # noqa: PLC0415

        return SqliteStore(where, limits, namespace)
    from agentkit_client._conductor.store.facade import ConductorStore  # noqa: PLC0415

    return ConductorStore(where, limits, namespace)


def checked_namespace(given: str | None) -> str | None:
    name = str(os.environ.get("AGENTKIT_NAMESPACE", "") if given is None else given).strip()
    if name and not _NAMESPACE.fullmatch(name):
        raise DefinitionError(
            f"namespace {name!r} must be up to 64 ASCII letters, digits, '_' or '-'"
        )
    return name or None
