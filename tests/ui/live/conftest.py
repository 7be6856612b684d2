import asyncio
import json
import uuid
from pathlib import Path

import pytest

CLIENTS = Path(__file__).parent / "clients"


class Page:
    """One tab in `page.js`. `lines` are what it shows, and `error` is what its client reported."""

    def __init__(self, node):
        self.lines, self.error = [], None
        self.name = uuid.uuid4().hex
        self.changed = asyncio.Condition()
        self.is_busy = False
        self._node = node

    def begin(self, command, *args):
        self.is_busy = True
        line = json.dumps({"page": self.name, "command": command, "args": args})
        self._node.stdin.write(f"{line}\n".encode())

    async def do(self, command, *args):
        self.begin(command, *args)
        return await self.settled()

    async def settled(self):
        async with self.changed:
            await self.changed.wait_for(lambda: not self.is_busy)
        return self.lines

    async def shows(self, line):
        async with self.changed:
            await self.changed.wait_for(lambda: line in self.lines or not self.is_busy)
        assert line in self.lines, self.error


@pytest.fixture(scope="module")
async def new_page():
    if not (CLIENTS / "node_modules").is_dir():
        pytest.fail("the clients from npm are missing: run `make test-live`", pytrace=False)
    pipe, pages = asyncio.subprocess.PIPE, {}
    node = await asyncio.create_subprocess_exec(
        "node", CLIENTS / "page.js", stdin=pipe, stdout=pipe
    )

    async def listen():
        async for line in node.stdout:
            report = json.loads(line)
            async with (page := pages[report["page"]]).changed:
                page.lines, page.error = report["lines"], report.get("error")
                page.is_busy = page.is_busy and not report.get("done")
                page.changed.notify_all()

    def make():
        page = Page(node)
        return pages.setdefault(page.name, page)

    listening = asyncio.create_task(listen())
    yield make
    node.kill()
    await listening
    await node.communicate()


@pytest.fixture
def visit(new_page, protocol):
    """Loads a page, and unless told otherwise waits until it has all that there is."""

    async def load(url, *, waits=True):
        page = new_page()
        page.begin("open", protocol, url)
        if waits:
            await page.settled()
        return page

    return load
