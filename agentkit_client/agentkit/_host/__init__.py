"""Serving an agent under the AgentKit runtime contract."""
