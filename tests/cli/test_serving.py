"""`deploy` and `serve`."""

import signal


async def test_deploy_stores_the_agent(cli, runtime, make_shop):
    shop = make_shop("42")
    done = await cli("deploy", "shop:support", "--json")
    assert done.values == [{"name": shop.name, "required_workers": [shop.tool]}]
    assert (await runtime.client.get_agent(shop.name))["tools"][0]["name"] == shop.tool


async def test_serve_runs_the_tools_of_a_start_by_name(cli, runtime, make_shop):
    shop = make_shop("42", approval=False)
    async with cli.on_terminal("serve", "shop:support") as terminal:
        await terminal.shows(f"✓ serving {shop.name} · workers: {shop.tool}")
        result = await runtime.run(shop.name, "go")
        assert (result.text, shop.refunds) == ("All done", ["42"])
        terminal.process.send_signal(signal.SIGTERM)
        assert await terminal.exit_code() == 0
