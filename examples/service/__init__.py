"""A support desk: FastAPI in front of a durable agent. See docs/front-ends.md."""
