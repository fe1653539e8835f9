"""`chatvault bench`: measures chatvault on a seeded history, or on your own, and checks its answers."""
