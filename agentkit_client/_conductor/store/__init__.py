"""Conductor as the store of runs whose loop is in a worker.

A run is a small workflow (`shape`) that queues it for workers and shows it to other clients. Its
journal and its mail are series of records (`records`), each of which can be written only once.
The records decide what happened. The workflow follows them, and is put right if it falls behind.
"""
