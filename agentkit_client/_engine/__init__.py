"""Runs agents as plain async Python, over a `Store` that keeps the steps and a `Model`."""
