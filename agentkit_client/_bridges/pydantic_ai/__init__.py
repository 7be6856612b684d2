"""pydantic-ai agents, whose own loop runs with each model call and tool call as a step."""
