"""The command line. It imports the MCP SDK only to serve, and numpy only to open the vault."""
