"""Where the file is, and why it cannot be used there."""

import os
import re
import sqlite3
import threading
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from agentkit_client.errors import AgentConnectionError, DefinitionError

_URL = re.compile(r"sqlite(?:\+\w+)?:///(?P<path>[^?]+)", re.IGNORECASE)
_CAUSES = {
    sqlite3.SQLITE_BUSY: "another program keeps it locked",
    sqlite3.SQLITE_CORRUPT: "it is damaged",
    sqlite3.SQLITE_FULL: "the disk is full",
    sqlite3.SQLITE_IOERR: "the disk is full, or failed",
    sqlite3.SQLITE_NOTADB: "it is not a database",
    sqlite3.SQLITE_READONLY: "it is read-only",
}

# Closing a file drops all of a process's locks on it, so no thread may connect meanwhile.
_creating = threading.Lock()


def path_of(url: str) -> Path:
    """As in SQLAlchemy, three slashes begin a relative path and four an absolute one."""
    match = _URL.fullmatch(url.strip())
    if match is None or match["path"] == ":memory:" or "\0" in unquote(match["path"]):
        raise DefinitionError(
            f"{url!r} must name a file and have no options, such as 'sqlite:///agents.db' or, "
            "for an absolute path, 'sqlite:////var/lib/shop/agents.db'"
        )
    return Path(os.path.expanduser(unquote(match["path"]))).absolute()  # noqa: PTH111 (it never raises)


def prepare(path: Path) -> None:
    """Check that the file can be written, and make it for its owner alone if it is missing."""
    folder = path.parent
    if not folder.is_dir():
        raise unusable(path, f"the folder {folder} does not exist")
    if not os.access(folder, os.W_OK):
        raise unusable(path, f"the folder {folder} is read-only")
    create(path)
    if path.is_dir():
        raise unusable(path, "it is a folder")
    if not os.access(path, os.R_OK | os.W_OK):
        raise unusable(path, "it is read-only, or another user's")
    if path.stat().st_size == 1:  # SQLite would take it for an empty one
        raise unusable(path, _CAUSES[sqlite3.SQLITE_NOTADB])


def create(path: Path) -> None:
    with _creating, suppress(FileExistsError):
        path.touch(0o600, exist_ok=False)


def unusable(path: Path, cause: str | Exception) -> AgentConnectionError:
    if isinstance(cause, Exception):
        cause = _CAUSES.get(code_of(cause), str(cause))
    return AgentConnectionError(f"cannot use {path}: {cause}", maybe_applied=False)


def code_of(error: Exception) -> int:
    """SQLite's primary result code, or 0 for an error that is not SQLite's."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
