"""Lists of runs, pauses and conversations.

A page begins after the last row of the one before, so changing what a list gives skips nothing.
"""

import math
from collections.abc import AsyncGenerator
from datetime import UTC, datetime
from typing import Any

import msgspec

from agentkit_client._run.listings import RunFilter, RunQuery, RunSummary
from agentkit_client._sqlite.database import Database
from agentkit_client._sqlite.runs import turn_key
from agentkit_client._sqlite.schema import unpadded
from agentkit_client.results import Pause, Status

_PAGE_SIZE = 100


class Listings:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def runs(self, wanted: RunFilter) -> AsyncGenerator[RunSummary, None]:
        query = RunQuery.checked(wanted)
        given = {  # the most telling first
            "conversation": query.conversation,
            "schedule": query.schedule,
            "status": query.status and query.status.value,
            "agent": query.agent,
        }
        columns = [column for column, value in given.items() if value is not None]
        sql = f"""SELECT created_at, n, id, agent, status, ended_at, version
            FROM runs INDEXED BY runs_by_{columns[0] if columns else "age"}
            WHERE namespace = :namespace {"".join(f"AND {each} = :{each} " for each in columns)}
            AND created_at >= :since AND (created_at, n) < (:at, :n)
            ORDER BY created_at DESC, n DESC LIMIT {_PAGE_SIZE}"""
        # A listed time is rounded to the microsecond, and must find its own run.
        since = query.since.timestamp() - 1e-6 if query.since else 0
        at, n = math.inf, 0
        while rows := await self._rows(sql, **given, since=since, at=at, n=n):
            at, n = rows[-1][:2]
            for created_at, _, run_id, agent, status, ended_at, version in rows:
                yield RunSummary(
                    execution_id=run_id,
                    agent_name=agent,
                    status=Status(status),
                    started_at=datetime.fromtimestamp(created_at, UTC),
                    ended_at=ended_at and datetime.fromtimestamp(ended_at, UTC),
                    version=version,
                )

    async def pauses(self, agent: str | None) -> AsyncGenerator[Pause, None]:
        sql = f"""SELECT created_at, run, id, body FROM pauses
            WHERE namespace = :namespace AND (created_at, run, id) > (:at, :run, :id)
            AND (:agent IS NULL OR :agent IN (agent, asker))
            AND (expires_at IS NULL OR expires_at > :now)
            AND NOT EXISTS (SELECT 1 FROM mail WHERE mail.run = pauses.run AND key = pauses.id)
            ORDER BY created_at, run, id LIMIT {_PAGE_SIZE}"""
        at, run, last, now = -math.inf, 0, "", self._database.now()
        while rows := await self._rows(sql, agent=agent, now=now, at=at, run=run, id=last):
            at, run, last, _ = rows[-1]
            for *_, body in rows:
                yield msgspec.json.decode(unpadded(body), type=Pause)

    async def turns(
        self, agent: str, conversation_id: str, *, before: int | None, limit: int
    ) -> list[tuple[int, str]]:
        return await self._rows(
            """SELECT turn, id FROM runs WHERE namespace = :namespace AND conversation = :id
            AND agent = :agent AND turn < :before ORDER BY turn DESC LIMIT :limit""",
            agent=agent,
            id=conversation_id,
            before=math.inf if before is None else before,
            limit=limit,
        )

    async def next_turn(self, agent: str, conversation_id: str) -> int:
        latest = await self.turns(agent, conversation_id, before=None, limit=1)
        return latest[0][0] + 1 if latest else 1

    async def turn_with_key(self, agent: str, conversation_id: str, key: str) -> str | None:
        sql = "SELECT id FROM runs WHERE namespace = :namespace AND agent = :agent AND key = :key"
        rows = await self._rows(sql, agent=agent, key=turn_key(conversation_id, key))
        return rows[0][0] if rows else None

    async def latest_beside(self, run_id: str) -> str:
        rows = await self._rows(
            """SELECT turns.id FROM runs JOIN runs turns USING (namespace, conversation, agent)
            WHERE runs.id = :id AND namespace = :namespace ORDER BY turns.turn DESC LIMIT 1""",
            id=run_id,
        )
        return rows[0][0] if rows else run_id

    async def conversations(self, agent: str, prefix: str) -> AsyncGenerator[str, None]:
        rows = await self._rows(
            # No text holds the byte FF, so the range ends just after the last match.
            """SELECT conversation FROM runs INDEXED BY runs_by_conversation
            WHERE namespace = :namespace AND agent = :agent
            AND conversation >= :prefix AND conversation < :prefix || x'ff'
            GROUP BY conversation ORDER BY max(n) DESC""",
            agent=agent,
            prefix=prefix,
        )
        for (conversation_id,) in rows:
            yield conversation_id

    async def _rows(self, sql: str, **values: object) -> list[Any]:
        values["namespace"] = self._database.namespace
        return await self._database.read(lambda db: db.execute(sql, values).fetchall())
