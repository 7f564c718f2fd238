# The server, Prometheus and Grafana, reachable from localhost only.
# docs/deployment.md shows how to add a GPU or open it to a lab.
name: verifyop

x-confined: &confined
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]

services:
  server:
    <<: *confined
    image: verifyop
    build: {context: ., dockerfile: deploy/Dockerfile}
    # Inside the container it must listen on every address; `ports` keeps it on loopback.
    command:
      - --listen=0.0.0.0:50051
      - --http-listen=0.0.0.0:50080
      - --allow-unauthenticated
      - --allow-plaintext-tokens
      - --metrics-listen=0.0.0.0:9464
      - --allow-remote-metrics
    ports: ["127.0.0.1:50051:50051", "127.0.0.1:50080:50080"]
    read_only: true
    ulimits: {core: 0} # A core dump would hold tensors.
    stop_grace_period: 30s
    healthcheck:
      test: [CMD, bash, -c, "</dev/tcp/127.0.0.1/50051"]
      interval: 10s
      start_period: 60s

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=90d
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    <<: *confined
    image: grafana/grafana:12.1.0
    # No account exists, so there is no password. Anonymous users have read-only access.
    environment:
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/verifyop.json
    volumes:
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
    ports: ["127.0.0.1:3000:3000"]

  demo:
    profiles: [demo]
    image: verifyop
    pull_policy: never
    entrypoint: [/opt/verifyop/deploy/demo.sh, server:50051]
    depends_on:
      server: {condition: service_healthy}

volumes:
  prometheus:
