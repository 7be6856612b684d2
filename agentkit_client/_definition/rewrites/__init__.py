"""Wire forms that make the server do what a definition says. Each function gives its reason."""
