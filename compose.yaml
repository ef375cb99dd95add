# The service on PostgreSQL. docs/operations.md lists the variables, which go in a file named .env.
services:
  dayzero:
    build: .
    command:
      - serve
      - --host=0.0.0.0
      - --catalogue=/files/${CATALOGUE_FILE:-products.csv}
      - --kind=${ITEM_KIND:-products}
    environment:
      DAYZERO_API_KEY: ${DAYZERO_API_KEY:?set it to a secret key}
      DAYZERO_STORE: postgresql://dayzero@postgres/dayzero
      PGPASSWORD: ${POSTGRES_PASSWORD:?set it to a secret password}
    ports:
      # It speaks plain HTTP, so only a proxy or a back end on this host should reach it.
      - 127.0.0.1:8000:8000
    volumes:
      - ${FILES_DIRECTORY:?set it to the directory of your exports}:/files:ro
      - home:/home/dayzero
    depends_on:
      postgres:
        condition: service_healthy
    init: true
    restart: unless-stopped
    stop_grace_period: 45s # Requests that are under way get 30 seconds.

  postgres:
    image: postgres:18
    environment:
      POSTGRES_USER: dayzero
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it to a secret password}
    volumes:
      - database:/var/lib/postgresql
    healthcheck:
      # By TCP, since the server that initialises the database listens only on a Unix socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=dayzero]
      interval: 5s
      retries: 12
    restart: unless-stopped

volumes:
  database:
  home:
