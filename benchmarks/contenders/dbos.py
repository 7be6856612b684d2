"""pydantic-ai on DBOS, with a SQLite file."""

import contextlib

from dbos import DBOS
from pydantic_ai.durable_exec.dbos import DBOSDurability

from benchmarks.contenders import plain
from benchmarks.contenders.pages import read_page


@contextlib.asynccontextmanager
async def connect(url):
    DBOS(config={"name": "bench", "system_database_url": url, "log_level": "ERROR"})
    agent = plain.reader(DBOS.step()(read_page), DBOSDurability())  # else a call is not stored

    @DBOS.workflow()
    async def run(prompt):
        return await plain.answer(agent, prompt)

    DBOS.launch()
    try:
        yield run
    finally:
        DBOS.destroy()
