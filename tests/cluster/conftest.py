from clusters import cluster, opensearch_url, team_settings  # noqa: F401
