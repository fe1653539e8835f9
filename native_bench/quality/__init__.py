"""How often a search puts the right conversation first."""
