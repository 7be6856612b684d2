"""Workers that we add to a definition, to decide what the server cannot."""
