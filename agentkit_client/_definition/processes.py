"""Running a program for a tool, so that neither it nor its children outlive the call."""

import asyncio
import contextlib
import os
import signal
import subprocess
from collections.abc import AsyncIterator, Sequence
from typing import Any

import anyio
from anyio.abc import ByteReceiveStream, Process


@contextlib.asynccontextmanager
async def process_group(command: Sequence[str], **options: Any) -> AsyncIterator[Process]:
    options = {"stdin": subprocess.DEVNULL, "stderr": subprocess.STDOUT} | options
    # A start that is cancelled halfway kills the program, but not the children that it has by then.
    starting = asyncio.create_task(anyio.open_process(command, start_new_session=True, **options))
    try:
        yield await asyncio.shield(starting)
    finally:
        with anyio.CancelScope(shield=True):
            process = await starting
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.aclose()


async def read_up_to(most: int, stream: ByteReceiveStream | None, output: bytearray) -> None:
    """`output` ends longer than `most` if there was more."""
    assert stream is not None
    async for chunk in stream:  # read to the end, or a full pipe would block the process
        if len(output) <= most:
            output += chunk
