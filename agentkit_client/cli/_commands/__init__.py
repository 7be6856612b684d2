"""One function for each command. Its docstring and annotations are its `--help`."""
