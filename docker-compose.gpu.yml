# docker compose -f docker-compose.yml -f docker-compose.gpu.yml up --build
services:
  server:
    build:
      args: {GPU: install}
    environment:
      VERIFYOP_REQUIRE_GPU: "true"
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: 1, capabilities: [gpu]}
