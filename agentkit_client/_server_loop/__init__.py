"""Agents that Conductor compiles and runs itself, and the runs that 0.1.0 and 0.2.0 stored."""
