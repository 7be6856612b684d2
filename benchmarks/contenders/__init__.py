"""The products that are compared, each with its default settings.

Each module has `connect(address)`, a context manager that gives a function from a prompt to the
answer. All call the model at `OPENAI_BASE_URL`, in the Responses format.
"""
