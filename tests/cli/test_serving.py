"""`deploy` and `serve`."""

import signal

from tests.support.search_index import listed


async def test_deploy_stores_the_agent(cli, runtime, make_shop):
    shop = make_shop("42")
    done = await cli("deploy", "shop:support", "--json")
    [deployed] = done.values
    assert (deployed["name"], deployed["version"]) == (shop.name, 1)
    assert shop.tool in deployed["required_workers"]
    assert [each.version for each in await runtime.versions(shop.name)] == [1]


async def test_serve_runs_the_tools_of_a_start_by_name(cli, runtime, make_shop):
    shop = make_shop("42", approval=False)
    async with cli.on_terminal("serve", "shop:support") as terminal:
        await terminal.shows(f"✓ serving {shop.name} · workers: {shop.tool}")
        result = await runtime.run(shop.name, "go")
        assert (result.text, shop.refunds) == ("All done", ["42"])
        terminal.process.send_signal(signal.SIGTERM)
        assert await terminal.exit_code() == 0


async def test_a_release_that_drops_a_tool_and_its_rollback(cli, runtime, make_shop):
    shop = make_shop("42", approval=False)
    await cli("deploy", "shop:support")
    handle = await runtime.start(shop.name, "go")
    await listed(runtime, 1, agent=shop.name)
    status = await cli("status", handle.execution_id)
    assert status.out.startswith(f"RUNNING: no worker has taken it up: serve agent {shop.name!r}")

    source = (shop.folder / "shop.py").read_text()
    (shop.folder / "new.py").write_text(source.replace(shop.tool, f"{shop.tool}_2"))
    assert (await cli("deploy", "new:support")).out.endswith(" · version 2\n")
    _, first, advice = (await cli("versions", "new:support")).out.splitlines()
    assert first.endswith(f"1 open run  this code lacks {shop.tool}")
    assert advice.startswith("Keep a process up with the code of version 1:")
    assert "older processes can go" in (await cli("versions", "shop:support")).out

    [restored] = (await cli("rollback", shop.name, "--json")).values
    assert (restored["version"], restored["required_workers"]) == (3, [shop.tool])
    await handle.cancel()
