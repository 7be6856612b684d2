"""Agents of google-adk, as native definitions."""
