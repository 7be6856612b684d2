"""What flows from one agent of a run to the next: changes to the state, and what was spent."""
