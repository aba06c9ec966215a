# docs/containers.md explains this. Without an NVIDIA card, add: -f compose.yaml -f docker/compose.cpu.yaml
name: lrmt-jobs

x-app: &app
  build:
    context: .
    dockerfile: docker/Dockerfile
    args: {TORCH_BACKEND: "${LRMT_TORCH_BUILD:-cu129}"}
  pull_policy: build
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment:
    LRMT_HOME: /var/lib/lrmt/home
    LRMT_LOCK_DIR: /var/lib/lrmt/locks
    LRMT_DATABASE_URL: postgresql://lrmt@postgres:5432/lrmt
    LRMT_BROKER_URL: redis://redis:6379/0
    LRMT_PASSWORD_FILE: /var/lib/lrmt/secrets/password
    HF_HOME: /var/lib/lrmt/models
    HF_TOKEN:
    TZ:
  volumes:
    - home:/var/lib/lrmt/home
    - locks:/var/lib/lrmt/locks
    - models:/var/lib/lrmt/models
    - secrets:/var/lib/lrmt/secrets:ro
    - ${LRMT_CORPORA:-./corpora}:/corpora:ro
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_healthy}

x-health: &health
  interval: 10s
  timeout: 15s
  start_period: 60s

services:
  secrets:
    <<: *app
    command: [sh, /opt/lrmt/make-secrets.sh, /var/lib/lrmt/secrets]
    restart: "no"
    environment: {}
    volumes: ["secrets:/var/lib/lrmt/secrets"]
    depends_on: {}

  postgres:
    image: postgres:17
    user: postgres
    restart: unless-stopped
    environment:
      POSTGRES_USER: lrmt
      POSTGRES_PASSWORD_FILE: /var/lib/lrmt/secrets/password
    volumes: ["database:/var/lib/postgresql/data", "secrets:/var/lib/lrmt/secrets:ro"]
    ports: ["127.0.0.1:${LRMT_POSTGRES_PORT:-55432}:5432"]
    healthcheck:
      <<: *health
      # Over TCP: the server that runs while the database is first created listens on a socket only.
      test: [CMD, pg_isready, --dbname, "postgresql://lrmt@127.0.0.1:5432/lrmt"]
    depends_on:
      secrets: {condition: service_completed_successfully}

  redis:
    image: redis:7.4
    user: redis
    restart: unless-stopped
    # Nothing is saved: the database is the truth, and a message only wakes a worker.
    command: [redis-server, /var/lib/lrmt/secrets/redis.conf, --port, "6379", --save, ""]
    volumes: ["secrets:/var/lib/lrmt/secrets:ro"]
    ports: ["127.0.0.1:${LRMT_REDIS_PORT:-56379}:6379"]
    healthcheck:
      <<: *health
      test: [CMD-SHELL, "REDISCLI_AUTH=$$(cat /var/lib/lrmt/secrets/password) redis-cli -p 6379 ping | grep -q PONG"]
    depends_on:
      secrets: {condition: service_completed_successfully}

  worker:
    <<: *app
    command: [lrmt-jobs, worker]
    stop_grace_period: 150s  # a step has 120 s to write its checkpoint
    healthcheck:
      <<: *health
      test: [CMD, lrmt-jobs, alive, worker]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

  scheduler:
    <<: *app
    command: [lrmt-jobs, scheduler]
    healthcheck:
      <<: *health
      test: [CMD, lrmt-jobs, alive, scheduler]

  dashboard:
    <<: *app
    command: [lrmt-jobs, serve, --host, 0.0.0.0, --port, "8765", --token-file, /var/lib/lrmt/secrets/dashboard-token]
    ports: ["127.0.0.1:${LRMT_DASHBOARD_PORT:-8765}:8765"]
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8765/health')"]

volumes:
  database:
  home:
  locks:
  models:
  secrets:
