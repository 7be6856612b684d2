"""Following one run: the stream says when to look, and the record says what is true."""
