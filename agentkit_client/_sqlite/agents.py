"""Definitions, each stored once, and the versions that were deployed of them."""

from datetime import UTC, datetime

import msgspec
from msgspec.structs import replace

from agentkit_client._engine.store import Definition, Deployed
from agentkit_client._sqlite.database import Connection
from agentkit_client._sqlite.schema import padded, unpadded
from agentkit_client.errors import AgentNotFoundError


def keep(db: Connection, definition: Definition) -> int:
    """The definition's row, which is added if it is new."""
    heading = msgspec.json.encode(replace(definition, data=b""))
    found = db.execute("SELECT n FROM definitions WHERE heading = ?", (heading,)).fetchone()
    if found:
        return int(found[0])
    row = (heading, padded(definition.data))
    return db.execute("INSERT INTO definitions VALUES (NULL, ?, ?)", row).lastrowid or 0


def decoded(heading: bytes, data: bytes) -> Definition:
    return replace(msgspec.json.decode(heading, type=Definition), data=unpadded(data))


def drop_if_unused(db: Connection, definition: int) -> None:
    db.execute(
        """DELETE FROM definitions WHERE n = :n
        AND NOT EXISTS (SELECT 1 FROM runs WHERE definition = :n)
        AND NOT EXISTS (SELECT 1 FROM versions WHERE definition = :n)""",
        {"n": definition},
    )


def deploy(db: Connection, definition: Definition) -> Deployed:
    latest = _find(db, definition.name, None)
    if latest and latest.definition and latest.definition.digest == definition.digest:
        return latest
    version = latest.version + 1 if latest else 1
    db.execute(
        "INSERT INTO versions VALUES (?, ?, ?, ?, ?)",
        (db.namespace, definition.name, version, keep(db, definition), db.now()),
    )
    return deployed(db, definition.name, version)


def deployed(db: Connection, name: str, version: int | None = None) -> Deployed:
    if found := _find(db, name, version):
        return found
    which = "" if version is None else f" with version {version}"
    raise AgentNotFoundError(f"no agent named {name!r} is deployed{which}", status=404)


def _find(db: Connection, name: str, version: int | None) -> Deployed | None:
    row = db.execute(
        """SELECT version, created_at, heading, data FROM versions
        JOIN definitions ON n = definition
        WHERE namespace = ? AND agent = ? AND version = coalesce(?, version)
        ORDER BY version DESC LIMIT 1""",
        (db.namespace, name, version),
    ).fetchone()
    if row is None:
        return None
    number, created_at, heading, data = row
    return Deployed(
        name=name,
        version=number,
        created_at=datetime.fromtimestamp(created_at, UTC),
        definition=decoded(heading, data),
    )
