"""The routes under `/agent`."""

import hashlib
import uuid

from aiohttp import web

from agentkit_client.testing._stub import server_loop, views
from agentkit_client.testing._stub.engine import refuse
from agentkit_client.testing._stub.interpreter import all_steps
from agentkit_client.testing._stub.routes import Asked, Routes
from agentkit_client.testing._stub.search import RUN_FIELDS, page
from agentkit_client.testing._stub.state import Json, Refusal, classifier, now

routes = Routes()


@routes.add("POST", "/agent/start")
def start(asked: Asked) -> Json:
    body, engine = asked.body, asked.engine
    if "name" in body:
        workflow = _agent(engine.workflow(body["name"], body.get("version")))
    else:
        workflow = engine.store(_compiled(body))
    if body.get("model"):  # the server compiles the agent anew
        config = workflow["metadata"]["agentDef"] | {"model": body["model"]}
        workflow = _compiled({"agentConfig": config}) | {"version": workflow["version"]}
    if body.get("timeoutSeconds"):
        workflow = workflow | {"timeoutSeconds": body["timeoutSeconds"]}
    inputs = {
        "prompt": body.get("prompt"),
        "media": body.get("media") or [],
        "context": body.get("context") or {},
        "session_id": body.get("sessionId") or "",
        "cwd": ".",
        "static_plan": body.get("static_plan") or body.get("staticPlan"),
    }
    if not ((inputs["prompt"] or "").strip() or inputs["media"] or inputs["context"]):
        raise Refusal(400, "An agent needs a prompt, media or a context to start")
    key, domain, summary = body.get("idempotencyKey"), body.get("runId"), _summary(workflow)
    domains = dict.fromkeys(summary["requiredWorkers"], domain) if domain else {}
    run_id = _id_for_key(workflow["name"], key) if key else ""
    run = engine.start(workflow, inputs, run_id=run_id, domains=domains, correlation_id=key)
    return summary | {"executionId": run.id}


@routes.add("POST", "/agent/compile")
def compile(asked: Asked) -> Json:
    workflow = _compiled(asked.body)
    return _summary(workflow) | {"workflowDef": workflow}


@routes.add("POST", "/agent/deploy")
def deploy(asked: Asked) -> Json:
    return _summary(asked.engine.store(_compiled(asked.body)))


@routes.add("GET", "/agent/list")
def agents(asked: Asked) -> list[Json]:
    latest = (versions[max(versions)] for versions in asked.engine.workflows.values() if versions)
    shown = "name", "version", "description", "createTime"
    return [
        {key: each[key] for key in shown if key in each}
        for each in latest
        if classifier(each).lower() == "agent"
    ]


@routes.add("GET", "/agent/executions")
def executions(asked: Asked) -> Json:
    names = asked.query.get("agentName") or ",".join(each["name"] for each in agents(asked))
    query = f"workflowType IN ({names or '-'})"
    if wanted := asked.query.get("status"):
        query += f" AND status = {wanted}"
    parameters = {"size": "20", "sort": "startTime:DESC", **asked.query, "query": query}
    return page(asked.engine.records.runs, RUN_FIELDS, parameters, views.summary)


@routes.add("GET", "/agent/stream/{id}")
async def stream(asked: Asked) -> web.StreamResponse:
    events = asked.run.stream
    asked.engine.open_streams += 1
    try:
        return await events.serve(asked.request)
    finally:
        asked.engine.open_streams -= 1


@routes.add("POST", "/agent/events/{id}")
def events(asked: Asked) -> None:
    event = asked.body
    asked.run.emit(event.pop("type"), **event)


@routes.add("GET", "/agent/execution/{id}")
def execution(asked: Asked) -> Json:
    return views.execution(asked.run)


@routes.add("GET", "/agent/executions/{id}/full")
def full(asked: Asked) -> Json:
    return views.workflow(asked.run, tasks=True) | {"aggregateTokenUsage": views.usage(asked.run)}


@routes.add("POST", "/agent/executions/{id}/retry")
def retry(asked: Asked) -> None:
    """Each step that failed or was cancelled is tried again."""
    if (run := asked.ended_run).flow is None:
        raise Refusal(409, f"The workflow {run.id} has no retryable tasks")
    run.retried = now()
    run.go()


@routes.add("POST", "/agent/executions/{id}/restart")
def restart(asked: Asked) -> None:
    asked.engine.restart(asked.ended_run)


@routes.add("GET", "/agent/{id}/status")
def status(asked: Asked) -> Json:
    return views.status(asked.run)


@routes.add("POST", "/agent/{id}/respond")
def respond(asked: Asked) -> None:
    if (pending := asked.run.waiting_in("HUMAN")) is None:
        raise Refusal(500, f"No pending HUMAN task found in execution {asked.run.id}")
    pending.end("COMPLETED", pending.output | asked.body)
    pending.run.decide()


@routes.add("DELETE", "/agent/{id}/cancel")
def cancel(asked: Asked) -> None:
    """Like the real one, it refuses only a completed run, and overwrites a failed one."""
    run = asked.open_run if asked.run.status == "COMPLETED" else asked.run
    if run.status != "TERMINATED":
        run.end("TERMINATED", asked.query.get("reason", "Cancelled by user"))


@routes.add("POST", "/agent/{id}/stop")
def stop(asked: Asked) -> None:
    asked.run.variables["_stop_requested"] = True


@routes.add("POST", "/agent/{id}/signal")
def signal(asked: Asked) -> None:
    asked.run.variables["_signal_injection"] = asked.body.get("message") or ""


@routes.add("PUT", "/agent/{id}/pause")
def pause(asked: Asked) -> None:
    if (run := asked.open_run).status != "PAUSED":
        run.halt("PAUSED")
        run.emit("waiting", pendingTool={})


@routes.add("PUT", "/agent/{id}/resume")
def resume(asked: Asked) -> None:
    if (run := asked.run).status != "PAUSED":
        raise Refusal(409, f"The workflow {run.id} is not PAUSED so cannot resume")
    run.retried = now()
    run.go()


@routes.add("GET", "/agent/{name}")
def agent(asked: Asked) -> object:
    return _agent(asked.workflow)["metadata"]["agentDef"]


@routes.add("DELETE", "/agent/{name}")
def delete(asked: Asked) -> None:
    version = asked.workflow["version"]
    del asked.engine.workflows[asked.name][version]


def _agent(workflow: Json) -> Json:
    if classifier(workflow).lower() != "agent":
        raise Refusal(404, f"Agent not found: {workflow['name']}")
    return workflow


def _compiled(request: Json) -> Json:
    if "agentConfig" not in request:
        raise Refusal(400, "StubServer does not run framework agents: use LocalConductor")
    config = request["agentConfig"]
    refuse(config["name"], server_loop.not_run(config))
    return server_loop.compiled(config)


def _summary(workflow: Json) -> Json:
    tools = workflow["metadata"]["agentDef"].get("tools") or ()
    workers = [step["name"] for step in all_steps(workflow["tasks"]) if step["type"] == "SIMPLE"]
    workers += [tool["name"] for tool in tools if tool.get("toolType", "worker") == "worker"]
    return {"agentName": workflow["name"], "requiredWorkers": list(dict.fromkeys(workers))}


def _id_for_key(name: str, key: str) -> str:
    """The real server's, by which a client finds a run from its key alone."""
    digest = hashlib.md5(f"agent:{name}:{key}".encode(), usedforsecurity=False).digest()
    return str(uuid.UUID(bytes=digest, version=3))
