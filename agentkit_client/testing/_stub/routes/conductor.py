"""The routes of Conductor itself: workflows, their definitions, tasks and schedules."""

from agentkit_client.testing._stub import views
from agentkit_client.testing._stub.engine import Engine
from agentkit_client.testing._stub.interpreter import deliver_messages
from agentkit_client.testing._stub.routes import Asked, Routes
from agentkit_client.testing._stub.search import RUN_FIELDS, TASK_FIELDS, page
from agentkit_client.testing._stub.state import Json, Refusal, Run, new_id, now

routes = Routes()


@routes.add("GET", "/metadata/workflow/{name}")
def definition(asked: Asked) -> Json:
    return asked.workflow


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
def start_workflow(asked: Asked) -> str:
    return _begin(asked.engine, asked.body).id


@routes.add("GET", "/workflow/search")
def workflows(asked: Asked) -> Json:
    return page(asked.engine.records.runs, RUN_FIELDS, asked.query, views.run_hit)


@routes.add("PUT", "/workflow/decide/{id}")
def decide(asked: Asked) -> None:
    asked.run.decide()


@routes.add("GET", "/workflow/{id}")
def workflow(asked: Asked) -> Json:
    return views.workflow(asked.run, tasks=asked.query.get("includeTasks", "").lower() != "false")


@routes.add("GET", "/workflow/{id}/status")
def summary(asked: Asked) -> Json:
    run = asked.run
    view: Json = {"workflowId": run.id, "status": run.status}
    if asked.query.get("includeVariables", "").lower() == "true":
        view["variables"] = run.variables
    if asked.query.get("includeOutput", "").lower() == "true":
        view["output"] = run.output
    return view


@routes.add("POST", "/workflow/{id}/messages")
def message(asked: Asked) -> str:
    run, message_id = asked.open_run, new_id()
    run.messages.append({"id": message_id, "payload": asked.body})
    deliver_messages(run)
    run.decide()
    return message_id


@routes.add("DELETE", "/workflow/{id}/remove")
def remove(asked: Asked) -> None:
    if not (run := asked.run).ended:
        run.end("TERMINATED")
    run.drop(run.tasks)
    del run.records.runs[run.id]


@routes.add("GET", "/version")
def version(asked: Asked) -> str:
    return "3.32.3"  # the release whose habits the stub has


@routes.add("POST", "/token")
def token(asked: Asked) -> None:
    raise Refusal(404, "The open-source server needs no token")


@routes.add("POST", "/metadata/taskdefs")
def task_definitions(asked: Asked) -> None:
    asked.engine.queues.definitions |= {each["name"]: each for each in asked.body}


@routes.add("GET", "/metadata/taskdefs/{name}")
def task_definition(asked: Asked) -> Json:
    return asked.engine.queues.definitions[asked.name]


@routes.add("GET", "/tasks/poll/batch/{name}")
async def poll(asked: Asked) -> list[Json]:
    engine, query = asked.engine, asked.query
    count, wait = int(query.get("count", 1)), int(query.get("timeout", 100)) / 1000
    worker_id = query.get("workerid", "")
    tasks = await engine.queues.poll(asked.name, query.get("domain"), worker_id, count, wait)
    return [views.task(each) | {"runtimeMetadata": engine.secrets_for(each)} for each in tasks]


@routes.add("POST", "/tasks")
def update(asked: Asked) -> str:
    """One for a task that has ended changes nothing, and does not say so."""
    news = asked.body
    if (task := asked.engine.records.tasks[news["taskId"]]).is_open:
        task.worker_id, task.output = news.get("workerId"), news.get("outputData") or {}
        if news["status"] != "IN_PROGRESS":
            task.end(news["status"], reason=news.get("reasonForIncompletion"))
            task.run.decide()
        elif task.step["type"] == "SIMPLE":
            asked.engine.queues.offer(task, news.get("callbackAfterSeconds") or 0)
    return task.id


@routes.add("GET", "/tasks/queue/sizes")
def sizes(asked: Asked) -> Json:
    found = asked.engine.queues.sizes()
    return {name: found.get(name, 0) for name in asked.request.query.getall("taskType", ())}


@routes.add("GET", "/tasks/queue/all")
def all_sizes(asked: Asked) -> Json:
    return asked.engine.queues.sizes()


@routes.add("GET", "/tasks/queue/polldata/all")
def last_polls(asked: Asked) -> list[Json]:
    return [
        {"queueName": name, "domain": domain, "lastPollTime": time}
        for (name, domain), time in asked.engine.queues.last_polls.items()
    ]


@routes.add("GET", "/tasks/search")
def search(asked: Asked) -> Json:
    return page(asked.engine.records.tasks, TASK_FIELDS, asked.query, views.task_hit)


@routes.add("GET", "/tasks/{name}")
def task(asked: Asked) -> Json:
    return views.task(asked.engine.records.tasks[asked.name])


@routes.add("GET", "/scheduler/schedules")
def schedules(asked: Asked) -> list[Json]:
    return list(asked.engine.records.schedules.values())


@routes.add("POST", "/scheduler/schedules")
def save_schedule(asked: Asked) -> Json:
    new: Json = asked.body
    asked.engine.records.schedules[new["name"]] = new
    return new


@routes.add("GET", "/scheduler/schedules/{name}")
def schedule(asked: Asked) -> Json:
    return asked.engine.records.schedules[asked.name]


@routes.add("DELETE", "/scheduler/schedules/{name}")
def delete_schedule(asked: Asked) -> None:
    asked.engine.records.schedules.pop(asked.name, None)


@routes.add("PUT", "/scheduler/schedules/{name}/{action:pause|resume}")
def pause_schedule(asked: Asked) -> None:
    schedule(asked)["paused"] = asked.request.match_info["action"] == "pause"


async def fire(engine: Engine, name: str) -> str | None:
    """Start the schedule's run and give its id, unless it is paused. The stub keeps no time."""
    if (due := engine.records.schedules[name]).get("paused"):
        return None
    start = due["startWorkflowRequest"]
    inputs = start["input"] | {"_startedByScheduler": name, "_scheduledTime": now()}
    return _begin(engine, start | {"input": inputs}).id


def _begin(engine: Engine, request: Json) -> Run:
    stored = request.get("workflowDef") or engine.workflow(request["name"], request.get("version"))
    return engine.start(
        {"version": 1} | stored,
        request.get("input") or {},
        domains=request.get("taskToDomain") or {},
        correlation_id=request.get("correlationId"),
    )
