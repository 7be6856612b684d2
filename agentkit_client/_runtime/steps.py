"""The steps of a run, whichever loop runs it."""

from agentkit_client._conductor.client import transport_of
from agentkit_client._engine.journal.ledger import Ledger
from agentkit_client._engine.journal.results import result_of
from agentkit_client._engine.journal.steps import tree_of
from agentkit_client._run.steps import Step
from agentkit_client._runtime.runtime import AgentRuntime, session_of
from agentkit_client._server_loop.record.steps import read_steps


async def steps_of(runtime: AgentRuntime, run_id: str) -> Step:
    store, run_id = session_of(runtime).store, run_id.strip()
    if (record := await store.record(run_id)) is None:
        return await read_steps(transport_of(runtime.client), run_id)
    progress, prompt = await store.read(run_id), record.start.prompt
    ledger = Ledger.of(run_id, progress.entries)
    result = result_of(ledger, progress.status, progress.reason, (), prompt)
    return tree_of(ledger, record.definition.name, prompt, result)
