# Kafka, one container for each stage, Prometheus and Grafana.
#
#   export GASWISE_RPC_URL=wss://… GASWISE_TOKEN=$(openssl rand -hex 24)
#   docker compose -f infra/compose.yml up --detach --build --scale auditor=3
#
# The page is on 127.0.0.1:8650, Prometheus on :9090 and Grafana on :3000. Grafana's login is
# admin, with the token as its password. A variable without a value here is passed on if it is set.
name: gaswise

x-environment: &environment
  GASWISE_KAFKA: kafka:9092
  GASWISE_LISTEN: 0.0.0.0:8650
  GASWISE_TOKEN: ${GASWISE_TOKEN:?set it to a long random text}
  GASWISE_CHAIN_ID:
  GASWISE_LOG:

x-stage: &stage
  build:
    context: ..
    dockerfile: infra/Dockerfile
  environment: *environment
  depends_on:
    kafka: { condition: service_healthy }
  healthcheck:
    test: [CMD, curl, --fail, --silent, "http://127.0.0.1:8650/readyz"]
    interval: 15s
    start_period: 1m
  restart: unless-stopped
  stop_grace_period: 20s
  # Reaps the compilers of audits that were ended.
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  kafka:
    image: apache/kafka:4.1.2
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:9092"]
      interval: 30s
      timeout: 20s
      start_period: 1m
    restart: unless-stopped

  listener:
    <<: *stage
    command: [run, --stages, listener]
    environment:
      <<: *environment
      GASWISE_RPC_URL: ${GASWISE_RPC_URL:?set it to your node's URL}
      GASWISE_RPC_RATE:
      GASWISE_RPC_DAILY_BUDGET:
      GASWISE_DEPLOYMENTS:
      GASWISE_WATCH:
    volumes: ["listener:/data"]

  advisor:
    <<: *stage
    command: [run, --stages, advisor]
    volumes: ["advisor:/data"]

  resolver:
    <<: *stage
    command: [run, --stages, resolver]
    environment:
      <<: *environment
      GASWISE_SOURCIFY_URL:
      GASWISE_ETHERSCAN_KEY:
      GASWISE_BLOCKSCOUT_URL:
      GASWISE_AUDIT_WINDOW:
    volumes: ["resolver:/data"]

  # Up to twelve share the jobs. Each keeps /data in a volume of its own, and they share compilers.
  auditor:
    <<: *stage
    command: [run, --stages, auditor]
    environment:
      <<: *environment
      GASWISE_LLM_URL:
      GASWISE_LLM_KEY:
      GASWISE_LLM_MODELS:
      GASWISE_LLM_REASONER:
    volumes: ["auditor-cache:/home/gaswise/.cache"]

  gateway:
    <<: *stage
    command: [run, --stages, gateway]
    environment:
      <<: *environment
      # With GASWISE_RELAY=true, its volume holds signed transactions and the ledger.
      GASWISE_RELAY:
      GASWISE_RPC_URL:
    ports: ["127.0.0.1:8650:8650"]
    volumes: ["gateway:/data", "gateway-cache:/home/gaswise/.cache"]

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    secrets: [token]
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.1
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /run/secrets/token
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    ports: ["127.0.0.1:3000:3000"]
    secrets: [token]
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    depends_on: [prometheus]
    restart: unless-stopped

secrets:
  token:
    environment: GASWISE_TOKEN

volumes:
  kafka:
  listener:
  advisor:
  resolver:
  auditor-cache:
  gateway:
  gateway-cache:
  prometheus:
  grafana:
