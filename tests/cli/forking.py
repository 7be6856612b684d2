"""Runs the command line in a fork of a process that has imported it, which saves a second."""

import multiprocessing
import os
import runpy
import sys
import tempfile
import warnings
from pathlib import Path

import anyio

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    ["agentkit_client.cli._app", "genai_prices.data", "anyio._backends._asyncio", __name__]
)


async def run_forked(arguments, stdin, folder, env):
    """Its exit code, and the bytes of its output and of its errors."""
    with tempfile.TemporaryDirectory() as place:
        streams = [Path(place, name) for name in ("in", "out", "err")]
        for path, content in zip(streams, (stdin, b"", b""), strict=True):
            path.write_bytes(content)
        process = _FORKS.Process(target=_main, args=(arguments, streams, folder, env))
        process.start()
        try:
            await anyio.wait_readable(process.sentinel)
        except BaseException:
            process.kill()
            raise
        finally:
            process.join()
        return process.exitcode, *(path.read_bytes() for path in streams[1:])


def _main(arguments, streams, folder, env):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    for descriptor, path in enumerate(streams):
        os.dup2(os.open(path, os.O_RDWR), descriptor)
    sys.stdin = os.fdopen(0, closefd=False)
    sys.argv[1:] = map(os.fsdecode, arguments)
    warnings.simplefilter("error")
    runpy.run_module("agentkit_client.cli", run_name="__main__", alter_sys=True)
