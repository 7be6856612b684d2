"""A support desk: FastAPI in front of a durable agent. See docs/service.md."""
