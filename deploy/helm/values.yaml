image:
  # Required. Build deploy/Dockerfile, and push it to a registry of yours.
  repository: ""
  # The chart's appVersion, if empty.
  tag: ""
  pullSecrets: []

# The config file: any key of docs/settings.md. `bootstrap` and an input are required.
# `name` is the release's, unless it is given.
settings:
  client: confluent
  memory: 2GB
  log_format: json

# Settings that name a file, each from a key of a Secret that you have made:
#   token_file: {secret: oddedge, key: token}
#   tls_ca: {secret: kafka-ca, key: ca.crt}
# Without token_file the console is closed. Metrics and health need no token.
secretFiles: {}

# More of the container's `env` and `envFrom`, as for an object store's credentials.
env: []
envFrom: []

# Workers beyond the first stand by, or share out the graphs. They need shared state.
# With settings.shards they share one graph, and up to two more than that have work: docs/shards.md.
replicas: 1

state:
  # An object store, such as s3://bucket/oddedge. Without one, the state is on a volume.
  url: ""
  # A claim of yours, in place of the chart's.
  existingClaim: ""
  storageClass: ""
  # ReadWriteMany allows several workers, and upgrades with no gap.
  accessMode: ReadWriteOnce
  # Two checkpoints and a draft, each up to settings.memory.
  size: 8Gi

# Request settings.memory and 1 GB. The limit allows for the copy that a checkpoint may make.
# With shards, a worker needs only the part of settings.memory for the shards that it may get.
# One whose limit could not hold them waits, unready, for more replicas.
resources:
  requests: {cpu: 1, memory: 3Gi}
  limits: {cpu: 2, memory: 5Gi}

# Holds the kernels and, with an object store, a checkpoint on its way.
tmpSize: 5Gi

# Time to store the last checkpoint. A worker that is cut short loses nothing, but replays more.
terminationGracePeriodSeconds: 120

serviceAccount:
  # As for a cloud identity that may use the object store.
  annotations: {}

# These two need the Prometheus Operator. `labels` are those by which your Prometheus selects them.
serviceMonitor:
  enabled: false
  labels: {}
  interval: 30s
prometheusRule:
  enabled: false
  labels: {}
  # Where your copy of docs/runbook.md is served, for links from the alerts.
  runbookUrl: ""

# A ConfigMap for Grafana's sidecar.
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}

# Set this to null where the platform assigns users, as OpenShift does.
podUser: {runAsUser: 10001, runAsGroup: 10001, fsGroup: 10001}
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
