# Needs Docker Compose 2.24 or later.
# Copy .env.example to .env, fill in the two secrets, then: docker compose up --detach
services:
  gateway:
    build: .
    restart: unless-stopped
    env_file:
      - path: .env
        required: false
    environment:
      SARVAM_API_KEY: ${SARVAM_API_KEY:?Set SARVAM_API_KEY in .env}
      SMRITI_DATABASE_URL: postgresql://smriti@database/smriti
      # Kept out of the URL, so that it may hold any character.
      PGPASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD in .env}
    ports:
      - ${SMRITI_PUBLISH:-127.0.0.1:8000}:8000
    stop_grace_period: 75s  # open calls get 25 s to finish, and then background responses do
    depends_on:
      database:
        condition: service_healthy

  database:
    image: postgres:17
    shm_size: 256mb  # parallel queries and vacuums outgrow Docker's 64 MB
    restart: unless-stopped
    environment:
      POSTGRES_USER: smriti
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD in .env}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      # Over TCP: the server that runs during first set-up answers only on its socket.
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "smriti"]
      interval: 2s
      retries: 30

volumes:
  database:
