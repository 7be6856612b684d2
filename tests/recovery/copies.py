"""A run as a crash would have left it."""

import msgspec

from agentkit_client._engine.journal import entries
from agentkit_client._engine.store import NewRun, Queue


async def copy_of(process, record, whole, count):
    """A held run with the first `count` entries, and the answers that those have taken in."""
    given = {"definition": record.definition, "start": record.start, "version": record.version}
    run_id, _ = await process.store.start(NewRun(queue=Queue(process.agent), **given))
    lease, kept = await process.lease(), whole.entries[:count]
    assert lease.run.id == run_id
    await lease.append(
        [each.replace(record.id.encode(), run_id.encode()) for each in kept], fence=True
    )
    keys = {f"{record.id}:{entries.decode(each).key}" for each in kept}
    for letter in whole.mail:
        if letter.key in keys:
            key = letter.key.replace(record.id, run_id)
            await process.store.post(run_id, msgspec.structs.replace(letter, key=key))
    return lease
