from mcp_client import gate, history, serve

__all__ = ["gate", "history", "serve"]
