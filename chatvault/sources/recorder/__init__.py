"""`.chat_history` files and the global file, as `record_chat_history` writes them."""
