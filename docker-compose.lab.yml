# Opens the server to other machines, with TLS and tokens from ./secrets.
# docker compose -f docker-compose.yml -f docker-compose.lab.yml up
services:
  server:
    command:
      - --listen=0.0.0.0:50051
      - --http-listen=0.0.0.0:50080
      - --http-host=${VERIFYOP_HOST:-localhost}
      - --tls-cert=/run/secrets/tls.crt
      - --tls-key=/run/secrets/tls.key
      - --token-file=/run/secrets/tokens
      - --metrics-listen=0.0.0.0:9464
      - --allow-remote-metrics
    ports: !override ["50051:50051", "50080:50080"]
    secrets: [tls.crt, tls.key, tokens]

secrets:
  tls.crt: {file: secrets/tls.crt}
  tls.key: {file: secrets/tls.key}
  tokens: {file: secrets/tokens}
