"""Other frameworks' agents and skill folders, as definitions that a runtime can run."""
