# Two hopdiff replicas around two LiteLLM replicas, with one PostgreSQL ledger and Prometheus:
#
#   client ─▶ hopdiff ─▶ LiteLLM ─▶ hopdiff ─▶ OpenAI, OpenRouter or Anthropic
#
# nginx balances each of the first three arrows. To start, put the variables below in .env, and run:
#   openssl rand -hex 32 > hopdiff.key
#   docker compose up --build
# Clients use http://127.0.0.1:8787/openai/v1 or http://127.0.0.1:8787/anthropic, with LiteLLM's key.
services:
  balancer:
    image: nginx:1.27-alpine
    restart: unless-stopped
    ports: ["127.0.0.1:8787:8787"]
    volumes: ["./nginx.conf:/etc/nginx/conf.d/default.conf:ro"]
    depends_on: [hopdiff-1, hopdiff-2, litellm-1, litellm-2]

  hopdiff-1: &hopdiff
    build: { context: ../.., dockerfile: examples/fleet/Dockerfile }
    command: [serve, --config, /etc/hopdiff.toml]
    restart: unless-stopped
    stop_grace_period: 45s
    environment:
      HOPDIFF_TOKEN: ${HOPDIFF_TOKEN:?clients send this as X-Hopdiff-Token}
      PGPASSWORD: ${PGPASSWORD:?the ledger's password}
    volumes: ["./hopdiff.toml:/etc/hopdiff.toml:ro"]
    secrets: [key]
    depends_on: [ledger]
  hopdiff-2: *hopdiff

  litellm-1: &litellm
    image: litellm/litellm:v1.108.22
    command: [--config, /etc/litellm.yaml, --port, "4000"]
    restart: unless-stopped
    environment:
      HOPDIFF_TOKEN: ${HOPDIFF_TOKEN:?}
      LITELLM_MASTER_KEY: ${LITELLM_MASTER_KEY:?clients use this as their API key}
      OPENAI_API_KEY: ${OPENAI_API_KEY:?}
      OPENROUTER_API_KEY: ${OPENROUTER_API_KEY:?}
      ANTHROPIC_API_KEY: ${ANTHROPIC_API_KEY:?}
    volumes: ["./litellm.yaml:/etc/litellm.yaml:ro"]
  litellm-2: *litellm

  ledger:
    image: postgres:17-alpine
    restart: unless-stopped
    environment:
      POSTGRES_USER: hopdiff
      POSTGRES_PASSWORD: ${PGPASSWORD:?the ledger's password}
    volumes: ["ledger:/var/lib/postgresql/data"]

  prometheus:
    image: prom/prometheus:v2.53.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./alerts.yml:/etc/prometheus/alerts.yml:ro
    secrets: [token]

secrets:
  key: { file: ./hopdiff.key }
  token: { environment: HOPDIFF_TOKEN }

volumes:
  ledger:
