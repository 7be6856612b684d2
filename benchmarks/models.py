"""The CPU time of reading a streamed reply, against the official `openai` package.

The model is in another process, so that only the reader's time counts. The last line shows that
one process carries 1,000 streams, none of which goes on until all are open.
"""

import asyncio
import multiprocessing
import resource
import statistics
import time

import openai

from agentkit_client.models import Request, UserMessage
from agentkit_client.models._calling import ask
from agentkit_client.models._model import Connections
from agentkit_client.testing import ScriptedModel, reply, say

DELTAS = 2000
REPEATS = 15
STREAMS = 1000


class Counter:
    def __init__(self):
        self.deltas = 0

    def on_text(self, text):
        self.deltas += 1


async def serve(pipe):
    all_open = asyncio.Barrier(STREAMS)

    async def pace(number):
        if number == 1:
            await all_open.wait()

    async with ScriptedModel([say(" word" * DELTAS)]) as model:
        pipe.send((model.url, model.secrets, model.add([reply(" word" * 20, pace=pace)])))
        await asyncio.Future()


def model_process(pipe):
    asyncio.run(serve(pipe))


async def cpu_ms(read):
    times = []
    for _ in range(REPEATS + 1):
        began = time.process_time()
        assert await read() == DELTAS
        times.append((time.process_time() - began) * 1000)
    return statistics.median(times[1:])


async def measure(url, secrets, waiting_model):
    connections, official = Connections(), openai.AsyncOpenAI(base_url=url, api_key="none")
    request = Request(messages=[UserMessage("Go")])

    async def ours(model):
        counter = Counter()
        await ask(model, request, connections=connections, secrets=secrets, listener=counter)
        return counter.deltas

    async def their_responses():
        stream = await official.responses.create(model="m", input="Go", stream=True)
        return sum([event.type == "response.output_text.delta" async for event in stream])

    async def their_chat():
        messages = [{"role": "user", "content": "Go"}]
        stream = await official.chat.completions.create(model="m", messages=messages, stream=True)
        return sum([bool(each.choices and each.choices[0].delta.content) async for each in stream])

    print(f"CPU time for a reply of {DELTAS:,} deltas, the median of {REPEATS}")
    for title, model, theirs in [
        ("Responses", "openai/m", their_responses),
        ("Chat completions", "grok/m", their_chat),
        ("Anthropic Messages", "anthropic/m", None),
    ]:
        our_ms = await cpu_ms(lambda model=model: ours(model))
        their_ms = theirs and await cpu_ms(theirs)
        beside = f", openai {their_ms:.1f} ms, ratio {our_ms / their_ms:.2f}" if theirs else ""
        print(f"  {title}: ours {our_ms:.1f} ms{beside}")

    began = time.process_time()
    counts = await asyncio.gather(*(ours(waiting_model) for _ in range(STREAMS)))
    seconds = time.process_time() - began
    print(
        f"{counts.count(20):,} of {STREAMS:,} streams at once came whole, in {seconds:.1f} s of CPU"
    )
    await connections.aclose()
    await official.close()


if __name__ == "__main__":
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(4 * STREAMS, most_files), most_files))
    here, there = multiprocessing.Pipe()
    multiprocessing.Process(target=model_process, args=[there], daemon=True).start()
    asyncio.run(measure(*here.recv()))
