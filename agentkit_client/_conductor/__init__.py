"""The Conductor backend: client, runtime, watcher and workers."""
