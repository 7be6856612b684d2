"""The stub's routes, each under the name that `StubServer.inject` and `hits` know it by."""

from agentkit_client.testing._stub.routes import agents, schedules, tasks, workflows

ROUTES = agents.routes | workflows.routes | tasks.routes | schedules.routes
