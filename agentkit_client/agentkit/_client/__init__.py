"""Calling an AgentKit runtime or an ADK server."""
