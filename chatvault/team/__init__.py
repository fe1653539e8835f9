"""A team's vault. `tokens` and `receiving` run on its server, `protocol` is shared, and the rest is a person's side."""
