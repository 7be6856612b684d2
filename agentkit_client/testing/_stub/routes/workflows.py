"""The routes of workflows and their definitions."""

from aiohttp import web

from agentkit_client.testing._stub import views
from agentkit_client.testing._stub.engine import Engine
from agentkit_client.testing._stub.interpreter import deliver_messages
from agentkit_client.testing._stub.routes.base import Asked, Routes
from agentkit_client.testing._stub.search import RUN_FIELDS, Search
from agentkit_client.testing._stub.state import Json, Refusal, Run, new_id

routes = Routes()


@routes.add("GET", "/metadata/workflow/{name}")
def definition(asked: Asked) -> Json:
    return asked.engine.workflow(asked.name, asked.query.get("version"))


@routes.add("POST", "/metadata/workflow")
def create_definition(asked: Asked) -> None:
    new = asked.body
    name, version = new["name"], new.get("version", 1)
    if version in asked.engine.workflows.get(name, {}):
        raise Refusal(409, f"Workflow with {name}.{version} already exists!")
    asked.engine.store(new)


@routes.add("PUT", "/metadata/workflow")
def replace_definitions(asked: Asked) -> None:
    for each in asked.body:
        asked.engine.store(each)


@routes.add("POST", "/workflow")
def start_workflow(asked: Asked) -> web.Response:
    return web.Response(text=begin(asked.engine, asked.body).id)


@routes.add("GET", "/workflow/search")
def workflows(asked: Asked) -> Json:
    return Search(asked.engine.records.runs, RUN_FIELDS, asked.query).page(views.run_hit)


@routes.add("PUT", "/workflow/decide/{id}")
def decide(asked: Asked) -> None:
    asked.run.decide()


@routes.add("GET", "/workflow/{id}")
def workflow(asked: Asked) -> Json:
    return views.workflow(asked.run, tasks=asked.query.get("includeTasks", "").lower() != "false")


@routes.add("GET", "/workflow/{id}/status")
def summary(asked: Asked) -> Json:
    run = asked.run
    extras = {
        "includeVariables": {"variables": run.variables},
        "includeOutput": {"output": run.output},
    }
    view: Json = {"workflowId": run.id, "status": run.status}
    for option, fields in extras.items():
        if asked.query.get(option, "").lower() == "true":
            view |= fields
    return view


@routes.add("POST", "/workflow/{id}/messages")
def message(asked: Asked) -> web.Response:
    run, message_id = asked.open_run, new_id()
    run.messages.append({"id": message_id, "payload": asked.body})
    deliver_messages(run)
    run.decide()
    return web.Response(text=message_id)


@routes.add("DELETE", "/workflow/{id}/remove")
def remove(asked: Asked) -> None:
    if not (run := asked.run).ended:
        run.end("TERMINATED")
    run.drop(run.tasks)
    del run.records.runs.by_id[run.id]


@routes.add("GET", "/version")
def version(asked: Asked) -> web.Response:
    return web.Response(text="3.32.3")  # the release whose habits the stub has


@routes.add("POST", "/token")
def token(asked: Asked) -> None:
    raise Refusal(404, "The open-source server needs no token")


def begin(engine: Engine, request: Json) -> Run:
    stored = request.get("workflowDef") or engine.workflow(request["name"], request.get("version"))
    return engine.start(
        {"version": 1} | stored,
        request.get("input") or {},
        domains=request.get("taskToDomain") or {},
        correlation_id=request.get("correlationId"),
    )
