# Copy .env.example to .env and fill it in, then: docker compose up --detach --build
name: barlens

x-database: &database
  BARLENS_DATABASE_URL: postgresql://barlens@postgres/barlens
  # Outside the URL, where characters such as @, / and % would have to be escaped.
  PGPASSWORD: &password ${POSTGRES_PASSWORD:?set it in .env to a password for the database, as .env.example shows}

x-barlens: &barlens
  build: .
  env_file:
    - path: .env
      required: false
  depends_on:
    postgres:
      condition: service_healthy
  restart: unless-stopped
  # Longer than the 10 s that the API gives to requests under way.
  stop_grace_period: 30s
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]
  # The default driver never rotates its files.
  logging:
    driver: local

x-worker: &worker
  <<: *barlens
  command: [worker]
  # The image's check asks the API. /ready counts the live workers.
  healthcheck:
    disable: true

services:
  postgres:
    image: postgres:18
    environment:
      POSTGRES_USER: barlens
      POSTGRES_DB: barlens
      POSTGRES_PASSWORD: *password
    volumes:
      - database:/var/lib/postgresql
    healthcheck:
      # Over TCP, because the temporary server that creates the database answers on the socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, barlens]
      interval: 5s
      timeout: 5s
      start_period: 60s
    restart: unless-stopped
    stop_grace_period: 60s
    logging:
      driver: local

  api:
    <<: *barlens
    command: [serve, --host, 0.0.0.0, --no-trainer, --workers, "${API_PROCESSES:-1}"]
    environment:
      <<: *database
      BARLENS_API_KEY: ${BARLENS_API_KEY:?set it in .env to the key that clients will send, as .env.example shows}
    ports:
      - 127.0.0.1:${API_PORT:-8000}:8000

  worker:
    <<: *worker
    environment: *database

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    environment:
      <<: *database
      # Without a working GPU it exits with the reason, and does not quietly train on the CPU.
      BARLENS_BACKEND: opencl
      BARLENS_DEVICE: NVIDIA
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu, compute, utility]

volumes:
  database:
