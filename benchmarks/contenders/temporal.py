"""pydantic-ai on Temporal."""

import contextlib
import uuid

from temporalio import workflow

with workflow.unsafe.imports_passed_through():  # or its sandbox imports them for each run
    from pydantic_ai.durable_exec.temporal import AgentPlugin, PydanticAIPlugin
    from temporalio.client import Client
    from temporalio.worker import Worker

    from benchmarks.contenders import plain
    from benchmarks.contenders.temporal_agent import agent


@workflow.defn
class Reading:
    @workflow.run
    async def run(self, prompt: str) -> str:
        return await plain.answer(agent, prompt)


@contextlib.asynccontextmanager
async def connect(address):
    def run(prompt):
        return client.execute_workflow(Reading.run, prompt, id=uuid.uuid4().hex, task_queue="bench")

    client = await Client.connect(address, plugins=[PydanticAIPlugin()])
    worker = Worker(client, task_queue="bench", workflows=[Reading], plugins=[AgentPlugin(agent)])
    # On two cores its first runs compute for more than the 2 s that it takes for a deadlock. The
    # public switch, `debug_mode`, would also change how it runs workflows.
    worker._workflow_worker._deadlock_timeout_seconds = None
    async with worker:
        yield run
