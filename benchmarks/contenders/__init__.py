"""The clients that are compared. Each module has `connect(url, tools)`, a context manager.

It gives `run(prompt)`, which returns the answer, and `stream(prompt)`, which counts the events.
"""
