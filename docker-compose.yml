# The three secrets have no defaults. docs/operations.md shows how to put them in .env, which also holds any other setting.
x-phenoserve: &phenoserve
  build: .
  init: true
  env_file: .env
  environment: &environment
    PHENOSERVE_DATABASE_URL: ${PHENOSERVE_DATABASE_URL:-postgresql://phenoserve@postgres:5432/phenoserve}
    PGPASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    PHENOSERVE_BROKER_URL: ${PHENOSERVE_BROKER_URL:-redis://redis:6379/0}
    PHENOSERVE_BROKER_PASSWORD: ${REDIS_PASSWORD:?set it in .env}
  volumes:
    - kernels:/var/cache/phenoserve
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-after-migration: &after-migration
  restart: unless-stopped
  stop_grace_period: 30s
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

x-probe: &probe
  interval: 10s
  timeout: 8s
  retries: 5
  start_period: 90s

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: phenoserve
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      <<: *probe
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, phenoserve]

  redis:
    image: redis:7
    restart: unless-stopped
    # Nothing is saved: lost messages are sent again from the database.
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?set it in .env}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    healthcheck:
      <<: *probe
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]

  migrate:
    <<: *phenoserve
    command: [migrate]
    depends_on:
      postgres: {condition: service_healthy}

  api:
    <<: [*phenoserve, *after-migration]
    command: [serve, --no-worker, --host, 0.0.0.0]
    environment:
      <<: *environment
      PHENOSERVE_API_KEY: ${PHENOSERVE_API_KEY:?set it in .env}
    ports:
      - 127.0.0.1:8000:8000
    healthcheck:
      <<: *probe
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8000/readyz')"]

  worker:
    <<: [*phenoserve, *after-migration]
    command: [worker]
    healthcheck:
      <<: *probe
      test: [CMD, phenoserve, worker, --check]

volumes:
  database:
  kernels:
