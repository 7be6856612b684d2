"""What a run stores of its steps, and what is read from that."""
