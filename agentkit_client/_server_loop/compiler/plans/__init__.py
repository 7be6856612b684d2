"""Plan-execute agents: their rewrite, and the plans that they are given."""
