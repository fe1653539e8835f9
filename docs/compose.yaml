# A team's vault on one host: OpenSearch, two chatvault servers, and a proxy that does TLS. See team.md.
name: chatvault

services:
  proxy:
    image: caddy:2
    restart: unless-stopped
    ports: ["80:80", "443:443"]
    networks: [outside, servers]
    configs: [{source: caddyfile, target: /etc/caddy/Caddyfile}]
    volumes: [certificates:/data]
    depends_on: [vault]

  vault:
    build:
      context: ..
      args: {EXTRAS: opensearch}
    restart: unless-stopped
    deploy: {replicas: 2}
    environment:
      CHATVAULT_OPENSEARCH_URL: http://opensearch:9200
      CHATVAULT_ALLOWED_HOSTS: ${VAULT_HOST:?set VAULT_HOST to the name under which people reach this host}
    networks: [servers, cluster]
    stop_grace_period: 35s # a server takes up to 30 s to answer the calls that it has
    depends_on:
      template: {condition: service_completed_successfully}

  # The number of shards is fixed when the index is made, so this runs before any server does.
  template:
    image: &opensearch opensearchproject/opensearch:3.5.0
    entrypoint: [curl, --fail, --silent, --show-error, --request, PUT]
    command:
      - http://opensearch:9200/_index_template/chatvault
      - --header
      - "Content-Type: application/json"
      - --data
      - >-
        {"index_patterns": ["chatvault-v*"],
        "template": {"settings": {"number_of_shards": ${VAULT_SHARDS:-4}, "auto_expand_replicas": "0-1"}}}
    networks: [cluster]
    depends_on:
      opensearch: {condition: service_healthy}

  # It asks for no password, so it must stay on a network that only the servers share.
  opensearch:
    image: *opensearch
    restart: unless-stopped
    environment:
      discovery.type: single-node
      OPENSEARCH_JAVA_OPTS: -Xms${VAULT_HEAP:-4g} -Xmx${VAULT_HEAP:-4g}
      DISABLE_SECURITY_PLUGIN: "true"
      DISABLE_INSTALL_DEMO_CONFIG: "true"
    ulimits: {nofile: 65536}
    networks: [cluster]
    volumes: [index:/usr/share/opensearch/data]
    healthcheck:
      test: [CMD, curl, --fail, --silent, "http://localhost:9200/_cluster/health?wait_for_status=yellow&timeout=5s"]
      interval: 10s
      start_period: 3m

configs:
  caddyfile:
    content: |
      ${VAULT_HOST} {
        reverse_proxy {
          dynamic a vault 8750
          # Only the older SSE transport needs a client to stay with one server.
          lb_policy ip_hash
          lb_try_duration 10s
          transport http {
            keepalive 60s
          }
        }
      }

networks:
  outside: {}
  servers: {internal: true}
  cluster: {internal: true}

volumes:
  certificates: {}
  index: {}
