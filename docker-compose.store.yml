# Keeps failing cases in a volume. The tokens in ./secrets/store-tokens may read them.
# docker compose -f docker-compose.yml -f docker-compose.store.yml up
services:
  server:
    # `command` is appended to this, so that the other override files can replace it.
    entrypoint:
      - verifyop-server
      - --store-dir=/var/lib/verifyop
      - --store-max-size=${VERIFYOP_STORE_SIZE:-10GiB}
      - --store-token-file=/run/secrets/store-tokens
    volumes: ["failures:/var/lib/verifyop"]
    secrets: [store-tokens]

secrets:
  store-tokens: {file: secrets/store-tokens}

volumes:
  failures:
