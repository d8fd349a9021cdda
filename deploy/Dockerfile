# From the repository's root: docker build -f deploy/Dockerfile -t stompgate .
FROM node:22-bookworm-slim AS build
WORKDIR /source
COPY . .
RUN npm run build

FROM debian:bookworm-slim
RUN useradd --system --uid 10001 stompgate && install -d -o stompgate -m 700 /data
COPY --from=build /source/dist/stompgate /usr/local/bin/stompgate
USER 10001
# Listening beyond loopback needs a login, or STOMPGATE_ALLOW_ANONYMOUS=true.
ENV STOMPGATE_HOST=0.0.0.0 STOMPGATE_DATA_DIR=/data
VOLUME /data
EXPOSE 61613 61614 15674 50000 61680
# The binary is also Bun, which saves installing curl. The app answers over TLS once there is a certificate.
HEALTHCHECK --interval=15s --timeout=5s CMD BUN_BE_BUN=1 stompgate -e 'const { STOMPGATE_TLS_CERT_FILE: tls, STOMPGATE_ADMIN_PORT: port } = process.env; process.exit((await fetch(`http${tls ? "s" : ""}://127.0.0.1:${port || 61680}/health`, { tls: { rejectUnauthorized: false } })).ok ? 0 : 1)'
ENTRYPOINT ["stompgate"]
