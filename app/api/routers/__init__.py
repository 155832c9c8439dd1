"""The routes, a file for each resource. Each reads the request, calls a service, and shapes the reply."""
