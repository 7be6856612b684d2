"""A definition in; a request and workers out. Nothing here does I/O."""
