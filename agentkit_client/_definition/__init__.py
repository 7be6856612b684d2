"""Agents, tools and rules, and the pure functions that turn them into wire form."""
