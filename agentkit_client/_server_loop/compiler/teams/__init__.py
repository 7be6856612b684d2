"""One module for each way in which members take their turns."""
