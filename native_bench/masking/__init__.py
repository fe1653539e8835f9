"""How many secrets masking finds, how much else it hides, and what it costs."""
