from clusters import cluster, opensearch_url, shared_settings, team_settings  # noqa: F401
