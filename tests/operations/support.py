import anyio


async def listed(runtime, count, **wanted):
    """The runs that match, once the search index, which lags and announces nothing, has `count`."""
    while len(runs := [run async for run in runtime.runs(**wanted)]) < count:  # noqa: ASYNC110
        await anyio.sleep(0.1)
    return runs
