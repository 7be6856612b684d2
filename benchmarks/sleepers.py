"""Many runs fall asleep in one process, and each must wake once, on time, in another."""

import asyncio
import statistics
import sys
import time
import uuid
from collections import defaultdict

from agentkit_client import Agent, AgentRuntime, ToolContext
from agentkit_client.testing import call, say
from benchmarks import stores

woken = defaultdict(list)


async def nap(until: float, context: ToolContext) -> str:
    await context.sleep(until - time.time())
    woken[context.root_id].append(time.time() - until)
    return "rested"


def sleeper(name, model):
    return Agent(name=name, model=model, tools=[nap])


async def fall_asleep(url, name, model, runs, first, apart):
    """Prints when all of them sleep, and then waits to be killed."""
    agent, numbers = sleeper(name, model), iter(range(int(runs)))

    async def start_some():
        for number in numbers:
            handle = await runtime.start(agent, str(float(first) + number * float(apart)))
            while "sleep" not in ((await handle.status()).holdup or ""):
                if time.time() > float(first):
                    raise TimeoutError("they were not all asleep in time: raise --after")
                await asyncio.sleep(0.1)

    async with AgentRuntime(url, agents=[agent]) as runtime:
        async with asyncio.TaskGroup() as group:
            for _ in range(20):
                group.create_task(start_some())
        print("asleep", flush=True)
        await asyncio.Event().wait()


async def main(options):
    runs = options.runs or (1_000 if options.live else 10_000)
    first, name = time.time() + options.after, f"sleeper_{uuid.uuid4().hex[:8]}"
    async with stores.started(options.live) as server:
        model = server.model.add([lambda sent: call("nap", until=float(sent.prompt)), say("Up")])
        arguments = map(str, (server.url, name, model, runs, first, options.over / runs))
        process = await asyncio.create_subprocess_exec(
            sys.executable,
            "-m",
            __spec__.name,
            "--start",
            *arguments,
            stdout=asyncio.subprocess.PIPE,
        )
        if not await process.stdout.readline():
            return await process.wait()
        process.kill()
        await process.communicate()
        print(f"{runs:,} runs sleep, {first - time.time():.0f} s before the first is due.")
        async with AgentRuntime(server.url, agents=[sleeper(name, model)]) as runtime:
            while len(woken) < runs and time.time() < first + options.over + 120:  # noqa: ASYNC110
                await asyncio.sleep(1)
            await asyncio.sleep(5)  # for any that would wake again
            ended = sum([1 async for _ in runtime.runs(agent=name, status="COMPLETED")])
    late = [each[0] for each in woken.values()]
    once = sum(len(each) == 1 for each in woken.values())
    print(f"{once:,} woke once, and {ended:,} completed.")
    print(f"Late by {min(late):.2f} to {max(late):.2f} s, median {statistics.median(late):.2f}.")
    return once != runs or ended != runs


if __name__ == "__main__":
    parser = stores.parser(__doc__)
    parser.add_argument("--runs", type=int, help="10,000 on a file and 1,000 on Conductor")
    parser.add_argument("--after", type=float, default=150, help="seconds until the first is due")
    parser.add_argument("--over", type=float, default=150, help="and from then until the last is")
    parser.add_argument("--start", nargs=6, help="be the process that starts them")
    arguments = parser.parse_args()
    sys.exit(asyncio.run(fall_asleep(*arguments.start) if arguments.start else main(arguments)))
