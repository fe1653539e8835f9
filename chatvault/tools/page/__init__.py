"""Tools that only the web page runs. They are not in the catalog, so no client or command can call them by name."""
