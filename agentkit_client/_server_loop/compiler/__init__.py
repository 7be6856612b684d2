"""A definition in; a request, amendments and workers out. Nothing here does I/O."""
