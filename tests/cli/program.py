"""The command line as a user runs it: in a process of its own, on pipes or on a terminal."""

import contextlib
import json
import os
import re
import shlex
import subprocess
import sys
from dataclasses import dataclass

import anyio

from tests.cli.forking import run_forked

COMMAND = [sys.executable, "-W", "error", "-m", "agentkit_client.cli"]
COLOURS = re.compile(r"\x1b\[[\d;]*m")


@dataclass
class Finished:
    code: int
    out: str
    err: str

    @property
    def values(self):
        return [json.loads(line) for line in self.out.splitlines()]


class Program:
    def __init__(self, folder, **env):
        self.folder = folder
        inherited = {name: value for name, value in os.environ.items() if "COLOR" not in name}
        self.env = inherited | {"TERM": "xterm", "COLUMNS": "200"} | env

    async def __call__(self, *args, stdin=b"", **env):
        """A test that sets variables gets a new interpreter, which reads some only as it starts."""
        run = _run_anew if env else run_forked
        code, out, err = await run(args, stdin, self.folder, self.env | env)
        finished = Finished(code, out.decode(), err.decode())
        assert "Traceback" not in finished.err, finished.err
        return finished

    @contextlib.asynccontextmanager
    async def on_terminal(self, *args, patience=90, **env):
        ours, theirs = os.openpty()
        streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
        process = await anyio.open_process(
            [*COMMAND, *args], cwd=self.folder, env=self.env | env, **streams
        )
        os.close(theirs)
        try:
            yield Terminal(process, ours, patience)
        finally:
            if process.returncode is None:
                process.kill()
            await process.aclose()
            os.close(ours)


async def _run_anew(arguments, stdin, folder, env):
    done = await anyio.run_process(
        [*COMMAND, *arguments],
        input=stdin or None,
        stdin=None if stdin else subprocess.DEVNULL,
        cwd=folder,
        env=env,
        check=False,
    )
    return done.returncode, done.stdout, done.stderr


class Terminal:
    def __init__(self, process, descriptor, patience):
        self.process = process
        self.raw = b""
        self._descriptor = descriptor
        self._patience = patience
        self._seen = 0

    @property
    def screen(self):
        return COLOURS.sub("", self.raw.decode(errors="replace")).replace("\r\n", "\n")

    def type(self, keys):
        os.write(self._descriptor, keys.encode())

    async def shows(self, text):
        """Wait for `text` to appear after whatever was last waited for."""
        while (position := self.screen.find(text, self._seen)) < 0:
            assert await self._read(), f"it ended without {text!r}:\n{self.screen}"
        self._seen = position + len(text)

    async def exit_code(self):
        while await self._read():
            pass
        assert "Traceback" not in self.screen, self.screen
        return await self.process.wait()

    async def _read(self):
        with anyio.move_on_after(self._patience) as waiting:
            await anyio.wait_readable(self._descriptor)
        assert not waiting.cancelled_caught, f"it fell silent after:\n{self.screen}"
        try:
            more = os.read(self._descriptor, 65536)
        except OSError:  # how Linux says that the other side has closed
            more = b""
        self.raw += more
        return more


def offered(text, verb):
    """The arguments of the last `verb` command that `text` offers for copying."""
    return shlex.split(re.findall(rf"^  agentkit-client ({verb} .*)$", text, re.MULTILINE)[-1])
