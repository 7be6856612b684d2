# Two Conductor nodes on PostgreSQL, behind a proxy at http://localhost:8080/api.
#   POSTGRES_PASSWORD=... docker compose up
x-node: &node
  image: conductoross/conductor:${CONDUCTOR_VERSION:-3.32.3}
  restart: unless-stopped
  environment:
    SPRING_DATASOURCE_PASSWORD: ${POSTGRES_PASSWORD:?choose a password}
    JAVA_OPTS: >-
      -Dspring.datasource.url=jdbc:postgresql://postgres:5432/conductor
      -Dspring.datasource.driver-class-name=org.postgresql.Driver
      -Dspring.datasource.username=conductor
      -Dconductor.db.type=postgres
      -Dconductor.queue.type=postgres
      -Dconductor.indexing.enabled=true
      -Dconductor.indexing.type=postgres
      -Dconductor.elasticsearch.version=0
      -Dconductor.app.workflowExecutionLockEnabled=true
      -Dconductor.workflow-execution-lock.type=postgres
  healthcheck:
    test: curl --fail --silent http://localhost:8080/health
    interval: 5s
    start_period: 3m

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: conductor
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: pg_isready --host 127.0.0.1 --username conductor
      interval: 2s
      retries: 30

  first:
    <<: *node
    depends_on:
      postgres: { condition: service_healthy }

  second:
    <<: *node
    depends_on:
      first: { condition: service_healthy } # which has made the tables by then

  proxy:
    image: nginx:stable
    restart: unless-stopped
    ports:
      - 127.0.0.1:8080:8080 # the server has no authentication
    volumes:
      - ./nginx.conf:/etc/nginx/conf.d/default.conf:ro
    depends_on:
      second: { condition: service_healthy }

volumes:
  database:
