# Needs CIMF_ADMIN_KEY and POSTGRES_PASSWORD, in the environment or in .env: see docs/operations.md.
x-image: &image
  build: .
  init: true
  restart: unless-stopped

services:
  cimf:
    <<: *image
    ports:
      - "${CIMF_PUBLISH:-127.0.0.1:8000}:8000"
    environment:
      CIMF_DATABASE_URL: ${CIMF_DATABASE_URL:-postgresql://cimf@postgres/cimf}
      PGPASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD to a long random secret}
      CIMF_ADMIN_KEY: ${CIMF_ADMIN_KEY:?set CIMF_ADMIN_KEY to a long random secret}
      # A name alone takes its value from the shell or from .env, and is otherwise left unset.
      CIMF_CACHE_DIR:
      CIMF_WRITE_KEY:
      CIMF_READ_KEY:
      CIMF_CORS_ORIGINS:
      CIMF_TRUSTED_PROXIES:
      CIMF_GUEST_TOKENS:
      CIMF_TOKEN_TTL_SECONDS:
      CIMF_GUEST_TOKENS_PER_MINUTE:
      CIMF_TOKEN_WRITES_PER_MINUTE:
      CIMF_MAX_BODY_BYTES:
      CIMF_MAX_UPLOAD_BYTES:
      CIMF_MAX_UNPACKED_BYTES:
      CIMF_MAX_PENDING_REQUESTS:
      CIMF_KEEP_ALIVE_SECONDS:
      CIMF_DRAIN_SECONDS:
      CIMF_EVENT_RETENTION_DAYS:
      CIMF_USER_RETENTION_DAYS:
      CIMF_EXPIRE_IMPRESSION_EVENTS:
      CIMF_LOG_LEVEL:
      CIMF_ACCESS_LOG:
      CIMF_TRAIN_IN_SERVER:
      CIMF_TRAIN_INTERVAL_SECONDS:
      CIMF_TRAIN_CRON:
      CIMF_TRAIN_EARLY:
      CIMF_TRAIN_QUIET_SECONDS:
      CIMF_TRAIN_LEASE_SECONDS:
      CIMF_TRAIN_NICENESS:
      CIMF_TRAIN_THREADS:
      CIMF_TRAIN_SEED:
      CIMF_MODELS_KEPT:
      CIMF_DASK_ADDRESS:
    volumes:
      - cimf:/data
    stop_grace_period: 30s
    depends_on:
      postgres:
        condition: service_healthy

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: cimf
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD to a long random secret}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP: while the image sets the database up, a temporary server answers on the socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, cimf]
      interval: 3s
      retries: 20

  # Dask runs whatever code it is sent, so its ports are never published.
  dask-scheduler:
    <<: *image
    profiles: [dask]
    command: [dask, scheduler, --no-dashboard]
    healthcheck:
      disable: true

  dask-worker:
    <<: *image
    profiles: [dask]
    command: [dask, worker, "tcp://dask-scheduler:8786", --no-dashboard]
    deploy:
      replicas: 2
    healthcheck:
      disable: true
    depends_on: [dask-scheduler]

volumes:
  cimf:
  postgres:
