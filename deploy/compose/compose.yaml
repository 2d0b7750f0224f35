# A whole stack on one machine: `make stack`. Every port is on loopback.
name: oddedge

x-oddedge: &oddedge
  image: oddedge:local
  pull_policy: build
  build: {context: ../.., dockerfile: deploy/Dockerfile}
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  kafka:
    image: apache/kafka:4.2.1
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LISTENERS: HOST://:9092,STACK://:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,STACK://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,STACK:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: STACK
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_SHARE_COORDINATOR_STATE_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_SHARE_COORDINATOR_STATE_TOPIC_MIN_ISR: 1
    healthcheck:
      test: [CMD, bash, -c, "exec 3<>/dev/tcp/127.0.0.1/19092"]
      interval: 3s
      retries: 40

  # The service never creates its input.
  topic:
    image: apache/kafka:4.2.1
    depends_on:
      kafka: {condition: service_healthy}
    entrypoint: [/opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092"]
    command: [--create, --if-not-exists, --topic, events, --config, retention.ms=86400000]

  oddedge:
    <<: *oddedge
    depends_on:
      topic: {condition: service_completed_successfully}
    command: [run]
    environment:
      ODDEDGE_CONFIG: /etc/oddedge/oddedge.toml
      ODDEDGE_TOKEN: ${ODDEDGE_TOKEN:?the console needs a token, which make stack writes to .env}
    ports: ["127.0.0.1:9464:9464"]
    volumes: ["./oddedge.toml:/etc/oddedge/oddedge.toml:ro", "state:/var/lib/oddedge"]
    mem_limit: 2g
    stop_grace_period: 1m
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:9464/readyz')"]
      interval: 10s
      start_period: 5m

  traffic:
    <<: *oddedge
    image: oddedge-traffic:local
    depends_on:
      topic: {condition: service_completed_successfully}
    entrypoint: [python, -m, stream.demo.feed]
    environment:
      ODDEDGE_CONFIG: /etc/oddedge/oddedge.toml
    volumes: ["./oddedge.toml:/etc/oddedge/oddedge.toml:ro"]

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../helm/monitoring/rules.yml:/etc/prometheus/rules.yml:ro
      - prometheus:/prometheus

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/datasources.yml:/etc/grafana/provisioning/datasources/oddedge.yml:ro
      - ./grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/oddedge.yml:ro
      - ../helm/monitoring/dashboard.json:/etc/grafana/dashboards/oddedge.json:ro
    # Anyone may view, since metrics hold no node ids. There is no account, so no password.
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/oddedge.json

volumes:
  kafka:
  state:
  prometheus:
