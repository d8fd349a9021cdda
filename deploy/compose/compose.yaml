# A group of two servers behind HAProxy, on one machine, to try failover out. In this folder:
#   export POSTGRES_PASSWORD=$(openssl rand -hex 16) STOMPGATE_ADMIN_TOKEN=$(openssl rand -hex 32)
#   docker compose up --build -d
# In production the servers go on machines of their own, have logins, and use a PostgreSQL with a synchronous replica.
name: stompgate

x-server: &server
  build: { context: ../.., dockerfile: deploy/Dockerfile }
  restart: unless-stopped
  stop_grace_period: 75s
  environment:
    STOMPGATE_POSTGRES_URL: postgres://stompgate:${POSTGRES_PASSWORD:?}@postgres/stompgate
    STOMPGATE_ADMIN_TOKEN: ${STOMPGATE_ADMIN_TOKEN:?}
    STOMPGATE_ALLOW_ANONYMOUS: "true"
  networks:
    default: { aliases: [servers] }

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: stompgate
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes: [postgres:/var/lib/postgresql/data]
  one:
    <<: *server
    hostname: one
    volumes: [one:/data]
  two:
    <<: *server
    hostname: two
    volumes: [two:/data]
  haproxy:
    image: haproxy:3.0
    restart: unless-stopped
    environment:
      SERVERS: servers
    volumes: [./haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro]
    ports: ["127.0.0.1:61613:61613", "127.0.0.1:15674:15674", "127.0.0.1:50000:50000", "127.0.0.1:61680:61680"]

volumes: { postgres: {}, one: {}, two: {} }
