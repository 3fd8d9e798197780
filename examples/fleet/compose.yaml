# Two replicas behind nginx, with one PostgreSQL ledger:
#   openssl rand -hex 32 > hopdiff.key
#   HOPDIFF_TOKEN=... PGPASSWORD=... docker compose up --build
services:
  balancer:
    image: nginx:1.27-alpine
    ports: ["127.0.0.1:8787:8787"]
    volumes: ["./nginx.conf:/etc/nginx/conf.d/default.conf:ro"]
    depends_on: [hopdiff]

  hopdiff:
    build: { context: ../.., dockerfile: examples/fleet/Dockerfile }
    command: [serve, --config, /etc/hopdiff.toml]
    deploy: { replicas: 2 }
    stop_grace_period: 45s
    environment:
      HOPDIFF_TOKEN: ${HOPDIFF_TOKEN:?clients send this as X-Hopdiff-Token}
      PGPASSWORD: ${PGPASSWORD:?the ledger's password}
    volumes: ["./hopdiff.toml:/etc/hopdiff.toml:ro"]
    secrets: [key]
    depends_on: [ledger]

  ledger:
    image: postgres:17-alpine
    environment:
      POSTGRES_USER: hopdiff
      POSTGRES_PASSWORD: ${PGPASSWORD:?the ledger's password}
    volumes: ["ledger:/var/lib/postgresql/data"]

secrets:
  key: { file: ./hopdiff.key }

volumes:
  ledger:
