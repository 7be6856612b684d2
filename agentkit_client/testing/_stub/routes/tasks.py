"""The routes that workers use."""

from aiohttp import web

from agentkit_client.testing._stub import views
from agentkit_client.testing._stub.routes.base import Asked, Routes
from agentkit_client.testing._stub.search import TASK_FIELDS, Search
from agentkit_client.testing._stub.state import Json, Refusal

routes = Routes()


@routes.add("POST", "/metadata/taskdefs")
def task_definitions(asked: Asked) -> None:
    asked.engine.queues.definitions |= {each["name"]: each for each in asked.body}


@routes.add("GET", "/metadata/taskdefs/{name}")
def task_definition(asked: Asked) -> Json:
    if asked.name not in asked.engine.queues.definitions:
        raise Refusal(404, f"No such taskType found by name: {asked.name}")
    return asked.engine.queues.definitions[asked.name]


@routes.add("GET", "/tasks/poll/batch/{name}")
async def poll(asked: Asked) -> list[Json]:
    engine, query = asked.engine, asked.query
    count, wait = int(query.get("count", 1)), int(query.get("timeout", 100)) / 1000
    worker_id = query.get("workerid", "")
    tasks = await engine.queues.poll(asked.name, query.get("domain"), worker_id, count, wait)
    return [views.task(each) | {"runtimeMetadata": engine.secrets_for(each)} for each in tasks]


@routes.add("POST", "/tasks")
def update(asked: Asked) -> web.Response:
    """One for a task that has ended changes nothing, and does not say so."""
    news = asked.body
    if (task := asked.engine.records.tasks[news["taskId"]]).is_open:
        task.worker_id, task.output = news.get("workerId"), news.get("outputData") or {}
        if news["status"] != "IN_PROGRESS":
            task.end(news["status"], reason=news.get("reasonForIncompletion"))
            task.run.decide()
        elif task.step["type"] == "SIMPLE":
            asked.engine.queues.offer(task, news.get("callbackAfterSeconds") or 0)
    return web.Response(text=task.id)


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
    return Search(asked.engine.records.tasks, TASK_FIELDS, asked.query).page(views.task_hit)


@routes.add("GET", "/tasks/{name}")
def task(asked: Asked) -> Json:
    return views.task(asked.engine.records.tasks[asked.name])
