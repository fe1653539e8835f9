"""Each tool once: its arguments, its result and its function. `catalog` lists them."""
