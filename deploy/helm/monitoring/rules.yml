# Prometheus rules for one service, whose workers are scraped as the job "oddedge".
# The chart narrows that selector to its own release. docs/runbook.md explains each alert.
groups:
  - name: oddedge-findings
    rules:
      # keep_firing_for bridges a failover, during which no worker holds the incidents.
      - alert: OddedgeCriticalIncident
        expr: sum by (job, namespace) (oddedge_open_incidents{job="oddedge", backfill="false", severity="critical"}) > 0
        keep_firing_for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Critical incidents open: {{ $value }}"
          runbook: docs/runbook.md#oddedgecriticalincident

      - alert: OddedgeHighIncident
        expr: sum by (job, namespace) (oddedge_open_incidents{job="oddedge", backfill="false", severity="high"}) > 0
        keep_firing_for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Incidents of high severity open: {{ $value }}"
          runbook: docs/runbook.md#oddedgehighincident

      - alert: OddedgeMinorIncident
        expr: sum by (job, namespace) (oddedge_open_incidents{job="oddedge", backfill="false", severity=~"low|medium"}) > 0
        keep_firing_for: 2m
        labels: {severity: info}
        annotations:
          summary: "Incidents of low or medium severity open: {{ $value }}"
          runbook: docs/runbook.md#oddedgeminorincident

      - alert: OddedgeAlertStorm
        expr: sum by (job, namespace) (increase(oddedge_incidents_total{job="oddedge", backfill="false"}[15m])) > 20
        labels: {severity: warning}
        annotations:
          summary: '{{ printf "%.0f" $value }} incidents opened in 15 minutes'
          runbook: docs/runbook.md#oddedgealertstorm

  - name: oddedge-health
    rules:
      - alert: OddedgeDown
        expr: absent(oddedge_ready{job="oddedge"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No worker answers
          runbook: docs/runbook.md#oddedgedown

      # A stuck owner's lag is frozen too, perhaps at 0, so it is enough that no owner is ready.
      - alert: OddedgeStalled
        expr: |
          sum by (job, namespace) (increase(oddedge_events_total{job="oddedge"}[5m])) == 0
          and (
            sum by (job, namespace) (oddedge_consumer_lag_records{job="oddedge"}) > 0
            or sum by (job, namespace) (oddedge_slots{job="oddedge"} * oddedge_ready{job="oddedge"}) == 0
          )
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Nothing is being scored
          runbook: docs/runbook.md#oddedgestalled

      - alert: OddedgeInputSilent
        expr: |
          sum by (job, namespace) (increase(oddedge_events_total{job="oddedge"}[30m])) == 0
          and sum by (job, namespace) (increase(oddedge_events_total{job="oddedge"}[30m] offset 1d)) > 100
          and sum by (job, namespace) (oddedge_consumer_lag_records{job="oddedge"}) == 0
        labels: {severity: warning}
        annotations:
          summary: No event has come for 30 minutes, unlike this time yesterday
          runbook: docs/runbook.md#oddedgeinputsilent

      - alert: OddedgeLagging
        expr: |
          sum by (job, namespace) (oddedge_consumer_lag_records{job="oddedge"})
          / (sum by (job, namespace) (rate(oddedge_events_total{job="oddedge"}[5m])) > 0) > 300
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The backlog is {{ humanizeDuration $value }} of work"
          runbook: docs/runbook.md#oddedgelagging

      - alert: OddedgeRejecting
        expr: |
          (sum by (job, namespace) (increase(oddedge_events_total{job="oddedge", outcome="rejected"}[15m])) >= 10)
          / sum by (job, namespace) (increase(oddedge_events_total{job="oddedge"}[15m])) > 0.01
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ humanizePercentage $value }} of records are rejected"
          runbook: docs/runbook.md#oddedgerejecting

      - alert: OddedgePartitionHeld
        expr: sum by (job, namespace) (oddedge_held_partitions{job="oddedge"}) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Partitions halted because nearly every record is rejected: {{ $value }}"
          runbook: docs/runbook.md#oddedgepartitionheld

      # A loss is found on starting, often before the first scrape, where increase() cannot see it.
      - alert: OddedgeRecordsLost
        expr: |
          increase(oddedge_lost_records_total{job="oddedge"}[1h]) > 0
          or (oddedge_lost_records_total{job="oddedge"} > 0 and time() - process_start_time_seconds{job="oddedge"} < 3600)
        labels: {severity: warning}
        annotations:
          summary: Kafka deleted records before the state took them in
          runbook: docs/runbook.md#oddedgerecordslost

      - alert: OddedgeEvicting
        expr: |
          sum by (job, namespace) (increase(oddedge_evicted_entries_total{job="oddedge"}[1h])) > 0
          or sum by (job, namespace) (increase(oddedge_evicted_graphs_total{job="oddedge"}[1h])) > 0
        for: 2h
        labels: {severity: info}
        annotations:
          summary: The state is at its memory limit, and is forgetting its least useful entries
          runbook: docs/runbook.md#oddedgeevicting

      - alert: OddedgeCheckpointsFailing
        expr: increase(oddedge_checkpoints_total{job="oddedge", outcome="failed"}[10m]) > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot store checkpoints"
          runbook: docs/runbook.md#oddedgecheckpointsfailing

      - alert: OddedgeWorkerUnready
        expr: oddedge_ready{job="oddedge"} == 0 unless oddedge_held_partitions{job="oddedge"} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is neither scoring nor standing by"
          runbook: docs/runbook.md#oddedgeworkerunready

      - alert: OddedgeRestarting
        expr: |
          changes(process_start_time_seconds{job="oddedge"}[30m]) > 3
          or increase(oddedge_recoveries_total{job="oddedge"}[30m]) > 5
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps going back to its checkpoint"
          runbook: docs/runbook.md#oddedgerestarting
