"""The ways in which the members of a team take their turns."""
