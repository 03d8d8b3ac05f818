# MongoDB and RabbitMQ for development, reachable from this machine alone:
#
#   docker compose up --wait
#   export MONGODB_URI='mongodb://127.0.0.1:27017/?directConnection=true'
#   export AMQP_URL='amqp://guest:guest@127.0.0.1:5672/'
name: oncebox

services:
  mongodb:
    image: mongo:8.0.23
    # The tests use fail points and wait for real TTL deletions. Neither parameter belongs in production.
    command:
      - --replSet=rs0
      - --setParameter=enableTestCommands=1
      - --setParameter=ttlMonitorSleepSecs=1
    ports:
      - 127.0.0.1:27017:27017
    ulimits:
      nofile: 64000
    healthcheck:
      # Initiates the replica set on its first run, and passes once the member takes writes.
      test:
        - CMD
        - mongosh
        - --quiet
        - --eval
        - |
          try { rs.status() } catch { rs.initiate({_id: "rs0", members: [{_id: 0, host: "127.0.0.1:27017"}]}) }
          quit(db.hello().isWritablePrimary ? 0 : 1)
      interval: 5s
      timeout: 10s
      retries: 5
      start_period: 60s

  rabbitmq:
    image: rabbitmq:4.2.5
    ports:
      - 127.0.0.1:5672:5672
    healthcheck:
      # Run as root, the check could create the Erlang cookie first, and the broker could not read it.
      test: [CMD, gosu, rabbitmq, rabbitmq-diagnostics, -q, check_port_connectivity]
      interval: 5s
      timeout: 10s
      retries: 5
      start_period: 60s
