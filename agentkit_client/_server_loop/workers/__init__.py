"""Serving tools in this process: polling for tasks, leasing them and reporting."""
