from tests.tools.mcp_client import connect, kind, server, servers, shared_server

__all__ = ["connect", "kind", "server", "servers", "shared_server"]
