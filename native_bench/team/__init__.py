"""A team's vault on OpenSearch, measured through `chatvault push` and `chatvault serve`."""
