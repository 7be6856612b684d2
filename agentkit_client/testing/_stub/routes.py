"""The stub's routes, each under the name that `StubServer.inject` and `hits` know it by."""

import asyncio

import msgspec
from aiohttp import web

from agentkit_client.testing._stub import skeleton, views
from agentkit_client.testing._stub.engine import Engine
from agentkit_client.testing._stub.metadata import Stored
from agentkit_client.testing._stub.state import Json, Listener, Refusal, Run

ROUTES = {
    "start": ("POST", "/agent/start"),
    "stream": ("GET", "/agent/stream/{id}"),
    "execution": ("GET", "/agent/execution/{id}"),
    "compile": ("POST", "/agent/compile"),
    "deploy": ("POST", "/agent/deploy"),
    "agents": ("GET", "/agent/list"),
    "executions": ("GET", "/agent/executions"),
    "full": ("GET", "/agent/executions/{id}/full"),
    "retry": ("POST", "/agent/executions/{id}/retry"),
    "restart": ("POST", "/agent/executions/{id}/restart"),
    "events": ("POST", "/agent/events/{id}"),
    "status": ("GET", "/agent/{id}/status"),
    "respond": ("POST", "/agent/{id}/respond"),
    "cancel": ("DELETE", "/agent/{id}/cancel"),
    "stop": ("POST", "/agent/{id}/stop"),
    "signal": ("POST", "/agent/{id}/signal"),
    "pause": ("PUT", "/agent/{id}/pause"),
    "resume": ("PUT", "/agent/{id}/resume"),
    "agent": ("GET", "/agent/{name}"),
    "delete": ("DELETE", "/agent/{name}"),
    "definition": ("GET", "/metadata/workflow/{name}"),
    "create_definition": ("POST", "/metadata/workflow"),
    "replace_definitions": ("PUT", "/metadata/workflow"),
    "task_definitions": ("POST", "/metadata/taskdefs"),
    "workflows": ("GET", "/workflow/search"),
    "summary": ("GET", "/workflow/{id}/status"),
    "workflow": ("GET", "/workflow/{id}"),
    "message": ("POST", "/workflow/{id}/messages"),
    "poll": ("GET", "/tasks/poll/batch/{name}"),
    "update": ("POST", "/tasks"),
    "sizes": ("GET", "/tasks/queue/sizes"),
    "all_sizes": ("GET", "/tasks/queue/all"),
    "last_polls": ("GET", "/tasks/queue/polldata/all"),
    "search": ("GET", "/tasks/search"),
    "search_whole": ("GET", "/tasks/search-v2"),
    "task": ("GET", "/tasks/{id}"),
    "version": ("GET", "/version"),
    "token": ("POST", "/token"),
}

_HEARTBEAT = 15.0
_RELEASE = "3.32.3"  # the one whose habits the stub has


class Routes:
    """One method for each of `ROUTES`. It returns the reply's JSON, or a whole response."""

    def __init__(self, engine: Engine, *, padded: bool) -> None:
        self._padded = padded
        self.open_streams = 0
        self._engine = engine

    async def start(self, request: web.Request) -> Json:
        body = await _body(request)
        stored = self._engine.definition(body, store=True)
        return {"executionId": self._engine.start(stored, body).id, **stored.summary}

    async def compile(self, request: web.Request) -> Json:
        stored = self._engine.definition(await _body(request), store=False)
        compiled = skeleton.workflow(stored.config, padded=self._padded)
        return {"workflowDef": compiled, **stored.summary}

    async def deploy(self, request: web.Request) -> Json:
        return self._engine.definition(await _body(request), store=True).summary

    async def agents(self, request: web.Request) -> list[Json]:
        latest = self._engine.metadata.latest()
        return [{"name": each.config["name"], "version": each.version} for each in latest]

    async def agent(self, request: web.Request) -> Json:
        return self._stored(request).config

    async def delete(self, request: web.Request) -> None:
        self._engine.metadata.delete(request.match_info["name"], request.query.get("version"))

    async def definition(self, request: web.Request) -> Json:
        stored = self._stored(request)
        workflow = stored.workflow or skeleton.workflow(stored.config, padded=self._padded)
        return {"createTime": stored.created} | workflow

    async def create_definition(self, request: web.Request) -> None:
        self._engine.metadata.put_workflow(await _body(request), may_replace=False)

    async def replace_definitions(self, request: web.Request) -> None:
        for workflow in msgspec.json.decode(await request.read()):
            self._engine.metadata.put_workflow(workflow, may_replace=True)

    async def task_definitions(self, request: web.Request) -> None:
        for each in msgspec.json.decode(await request.read()):
            self._engine.metadata.secret_names[each["name"]] = each.get("runtimeMetadata", [])

    async def status(self, request: web.Request) -> Json:
        return views.status(self._run(request))

    async def execution(self, request: web.Request) -> Json:
        return views.execution(self._run(request), padded=self._padded)

    async def workflow(self, request: web.Request) -> Json:
        tasks = request.query.get("includeTasks", "").lower() != "false"
        return views.workflow(self._run(request), tasks=tasks, padded=self._padded)

    full = workflow

    async def executions(self, request: web.Request) -> Json:
        query = request.query
        hits = [
            run
            for run in self._engine.runs.values()
            if query.get("agentName", run.name) == run.name
            and query.get("status", run.status) == run.status
            and query.get("freeText", "") in run.input.get("prompt", "")
        ]
        if not query.get("sort", "").upper().endswith(":ASC"):
            hits.reverse()
        page = hits[int(query.get("start", 0)) :][: int(query.get("size", 20))]
        return {"totalHits": len(hits), "results": [views.summary(run) for run in page]}

    async def respond(self, request: web.Request) -> None:
        answer, run = await _body(request), self._run(request)
        if (pending := run.pending) is None:
            raise Refusal(500, f"No pending HUMAN task found in execution {run.id}")
        pending.end("COMPLETED", answer)

    async def cancel(self, request: web.Request) -> None:
        """Like the real one, it refuses only a completed run, and overwrites a failed one."""
        run, reason = self._run(request), request.query.get("reason", "Cancelled")
        if run.status in ("FAILED", "TIMED_OUT"):
            run.status, run.reason = "TERMINATED", reason
        elif run.status != "TERMINATED":
            self._running(request).end("TERMINATED", reason=reason)

    async def stop(self, request: web.Request) -> None:
        self._run(request).variables["_stop_requested"] = True

    async def signal(self, request: web.Request) -> None:
        self._run(request).variables["_signal_injection"] = (await _body(request))["message"]

    async def pause(self, request: web.Request) -> None:
        run = self._running(request)
        run.status = "PAUSED"
        run.running.clear()
        run.emit("waiting", pendingTool={})

    async def resume(self, request: web.Request) -> None:
        run = self._running(request)
        if run.status != "PAUSED":
            raise Refusal(409, f"The workflow {run.id} is not paused")
        run.status = "RUNNING"
        run.running.set()

    async def retry(self, request: web.Request) -> None:
        """Each step that failed or was cancelled is tried again."""
        run = self._ended(request)
        if run.player is None:
            raise Refusal(409, f"The workflow {run.id} has no retryable tasks")
        run.retry()

    async def restart(self, request: web.Request) -> None:
        self._engine.restart(self._ended(request))

    async def message(self, request: web.Request) -> None:
        run = self._running(request)
        run.messages.append({"payload": await _body(request)})
        run.deliver_messages()

    async def events(self, request: web.Request) -> None:
        event = await _body(request)
        self._run(request).emit(event.pop("type"), **event)

    async def stream(self, request: web.Request) -> web.StreamResponse:
        """Like the real one, it stays open after the run has ended."""
        stream, listener = self._run(request).stream, Listener()
        replay = stream.replay(int(request.headers.get("Last-Event-ID", 0)))
        listener.put_nowait(b":connected\n\n" + replay)
        stream.listeners.add(listener)
        self.open_streams += 1
        try:
            response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
            await response.prepare(request)
            while True:
                await response.write(await _next_frames(listener))
        finally:
            stream.listeners.remove(listener)
            self.open_streams -= 1

    async def poll(self, request: web.Request) -> list[Json]:
        query = request.query
        tasks = await self._engine.queues.poll(
            (request.match_info["name"], query.get("domain")),
            query.get("workerid", ""),
            int(query.get("count", 1)),
            int(query.get("timeout", 100)) / 1000,
        )
        return [views.task(task) | {"runtimeMetadata": task.secrets} for task in tasks]

    async def update(self, request: web.Request) -> web.Response:
        update = await _body(request)
        self._engine.queues.update(update)
        return web.Response(text=update["taskId"])

    async def search(self, request: web.Request) -> Json:
        return self._engine.index.tasks(request.query, views.task_hit)

    async def search_whole(self, request: web.Request) -> Json:
        return self._engine.index.tasks(request.query, views.task)

    async def workflows(self, request: web.Request) -> Json:
        return self._engine.index.runs(request.query, views.run_hit)

    async def summary(self, request: web.Request) -> Json:
        run = self._run(request)
        return {"workflowId": run.id, "status": run.status}

    async def sizes(self, request: web.Request) -> Json:
        sizes = self._engine.queues.sizes()
        return {name: sizes[name] for name in request.query.getall("taskType", ())}

    async def all_sizes(self, request: web.Request) -> Json:
        return dict(self._engine.queues.sizes())

    async def last_polls(self, request: web.Request) -> list[Json]:
        return [
            {"queueName": name, "domain": domain, "lastPollTime": time}
            for (name, domain), time in self._engine.queues.last_polls.items()
        ]

    async def task(self, request: web.Request) -> Json:
        return views.task(self._engine.queues.task(request.match_info["id"]))

    async def version(self, request: web.Request) -> web.Response:
        return web.Response(text=_RELEASE)

    async def token(self, request: web.Request) -> None:
        raise Refusal(404, "The open-source server needs no token")

    def _stored(self, request: web.Request) -> Stored:
        return self._engine.metadata.get(request.match_info["name"], request.query.get("version"))

    def _run(self, request: web.Request) -> Run:
        return self._engine.run(request.match_info["id"])

    def _running(self, request: web.Request) -> Run:
        if (run := self._run(request)).ended:
            raise Refusal(409, f"The workflow {run.id} is {run.status}")
        return run

    def _ended(self, request: web.Request) -> Run:
        if not (run := self._run(request)).ended:
            raise Refusal(409, f"The workflow {run.id} is still {run.status}")
        return run


async def _body(request: web.Request) -> Json:
    return msgspec.json.decode(await request.read(), type=Json)


async def _next_frames(listener: Listener) -> bytes:
    try:
        async with asyncio.timeout(_HEARTBEAT):
            frames = [await listener.get()]
    except TimeoutError:
        return b":heartbeat\n\n"
    return b"".join(frames + [listener.get_nowait() for _ in range(listener.qsize())])
