"""Agents of the OpenAI Agents SDK, as native definitions."""
