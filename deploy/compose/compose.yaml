# docs/deploying.md lists the files to put beside this one.
name: nod

x-nod: &nod
  image: nod:0.2.0
  pull_policy: never
  restart: unless-stopped
  stop_grace_period: 45s  # keep it 15 s or more above workers.grace
  environment:
    REDIS_URL: redis://:${REDIS_PASSWORD:?put it in .env}@redis:6379/0
    NOD_WORKER_PORT: "3000"
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  depends_on:
    redis:
      condition: service_healthy
  healthcheck:  # only reports: Compose does not restart an unhealthy container
    test: [CMD, python, -c, "import httpx; httpx.get('http://127.0.0.1:3000/healthz', trust_env=False).raise_for_status()"]
    interval: 30s
    timeout: 10s
    start_period: 60s

services:
  bot:
    <<: *nod
    command: [bot]
    env_file: bot.env
    # For your proxy, on this machine only. For several bots, drop this and put the proxy in this network.
    ports: ["127.0.0.1:3000:3000"]
    volumes: ["./config:/etc/nod:ro"]

  worker:
    <<: *nod
    command: [worker]
    env_file: worker.env
    volumes: ["./config:/etc/nod:ro", "data:/var/lib/nod"]

  archive:  # started only by `docker compose run --rm archive`
    <<: *nod
    profiles: [jobs]
    restart: "no"
    command: [audit, archive, --to, /var/lib/nod/audit, --until, 7d]
    volumes: ["archive:/var/lib/nod"]

  redis:
    image: redis:7.4
    restart: unless-stopped
    command:
      - redis-server
      - --appendonly
      - "yes"
      - --appendfsync
      - always
      - --maxmemory-policy
      - noeviction
      - --save
      - ""
      - --requirepass
      - ${REDIS_PASSWORD:?put it in .env}
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?put it in .env}
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 5s
      start_period: 60s

volumes:
  archive:
  data:
  redis:
