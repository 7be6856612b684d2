"""The only HTTP client code: session, auth, retries, error mapping and SSE."""
