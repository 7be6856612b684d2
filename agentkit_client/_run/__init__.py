"""Following a run, on any backend: the handle, its event feed, `run`, `stream` and `map`."""
