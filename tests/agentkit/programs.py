"""Servers and commands as processes, which inherit no setting and no credential."""

import asyncio
import contextlib
import os
import re
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
HOST = (sys.executable, "-m", "agentkit_client.agentkit")
NO_CLOUD = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "OTEL_SDK_DISABLED": "true",
    "DO_NOT_TRACK": "1",
    "NO_GCE_CHECK": "true",
    "AWS_EC2_METADATA_DISABLED": "true",
}


class Program:
    def __init__(self, process):
        self.process = process
        self.output = ""
        self._news = asyncio.Event()
        self._reader = asyncio.create_task(self._read())

    async def until(self, pattern):
        while not (found := re.search(pattern, self.output)):
            assert not self._reader.done(), f"it ended without {pattern!r}:\n{self.output}"
            self._news.clear()
            await self._news.wait()
        return found

    async def url(self, after="mode on"):
        return (await self.until(rf"{after} (http://127\.0\.0\.1:\d+)\s"))[1]

    async def ended(self):
        await self._reader
        return await self.process.wait()

    async def _read(self):
        while chunk := await self.process.stdout.read(65536):
            self.output += chunk.decode(errors="replace")
            self._news.set()
        self._news.set()


@contextlib.asynccontextmanager
async def running(*command, home, **variables):
    paths = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
    env = {**paths, "HOME": str(home), "PORT": "0", **NO_CLOUD, **variables}
    process = await asyncio.create_subprocess_exec(
        *command,
        cwd=home,
        env=env,
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    program = Program(process)
    try:
        yield program
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        await program.ended()
