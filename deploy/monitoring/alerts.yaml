# Prometheus rules. Scrape each cluster as one job, whose name begins with "rankband".
#
# The rankband_cluster_ metrics come from whichever node is the coordinator, so the rules take their
# maximum over the job. Then an election does not restart an alert's `for`.
groups:
  - name: rankband-cluster
    rules:
      - alert: RankbandDown
        expr: max by (job) (up{job=~"rankband.*"}) == 0 or absent(up{job=~"rankband.*"})
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No rankband node can be scraped.
          runbook: docs/operating/runbook.md#a-dead-node

      - alert: RankbandNoCoordinator
        expr: max by (job) (rankband_coordinator) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} has no coordinator, so nothing fails over. Check etcd."
          runbook: docs/operating/runbook.md#etcd-is-down

      - alert: RankbandPartitionsUnavailable
        expr: max by (job) (rankband_cluster_partitions{state="unavailable"}) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partitions of {{ $labels.job }} take no submits. Bring a node back."
          runbook: docs/operating/runbook.md#a-dead-node

      - alert: RankbandBandsUnavailable
        expr: max by (job) (rankband_cluster_bands{state="unavailable"}) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} bands of {{ $labels.job }} answer no reads. Bring a node back."
          runbook: docs/operating/runbook.md#a-dead-node

      - alert: RankbandDegraded
        expr: max by (job) (rankband_cluster_problems) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} is degraded. `rankband cluster status` says why."
          runbook: docs/operating/runbook.md#runbook

      - alert: RankbandBandsBehind
        expr: max by (job) (rankband_cluster_band_lag_records) > 5000
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A band of {{ $labels.job }} is far behind the ledger. See `rankband bands list`."
          runbook: docs/operating/runbook.md#a-hot-board

      - alert: RankbandPeriodsOverdue
        expr: max by (job, state) (rankband_cluster_overdue_periods) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "A period of {{ $labels.job }} is {{ $labels.state }}. `rankband cluster status` names it."
          runbook: docs/guides/windows.md#final-periods-and-rewards

      - alert: RankbandCallsFailing
        expr: |
          sum by (job, api) (rate(rankband_calls_total{api!="peer", outcome=~"unavailable|failed"}[5m]))
            / sum by (job, api) (rate(rankband_calls_total[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the {{ $labels.api }} calls to {{ $labels.job }} fail."
          runbook: docs/operating/runbook.md#runbook

  - name: rankband-node
    rules:
      - alert: RankbandNodeDown
        expr: up{job=~"rankband.*"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."
          runbook: docs/operating/runbook.md#a-dead-node

      - alert: RankbandNodeNotReady
        expr: rankband_ready == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is not ready. Its /readyz says why."
          runbook: docs/operating/monitoring.md#alive-and-ready

      - alert: RankbandNodeRestarting
        expr: changes(process_start_time_seconds{job=~"rankband.*"}[30m]) > 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps restarting. Its log says why."
          runbook: docs/operating/runbook.md#a-dead-node

      - alert: RankbandEtcdAway
        expr: rankband_map_current == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot use etcd, so its map is frozen."
          runbook: docs/operating/runbook.md#etcd-is-down

      # Critical, because a jump on a lone node or on most nodes is believed after 10 minutes.
      - alert: RankbandClockWrong
        expr: abs(rankband_clock_error_seconds) > 2
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The clock of {{ $labels.instance }} is off by {{ $value | humanizeDuration }}. Correct it."
          runbook: docs/operating/time.md#what-to-do

      - alert: RankbandClockUnchecked
        expr: rankband_clock_checked == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "No majority has confirmed the clock of {{ $labels.instance }}, so it may refuse writes."
          runbook: docs/operating/time.md#what-to-do

      - alert: RankbandSubmitsSlow
        expr: |
          histogram_quantile(0.99, sum by (job, instance, le) (
            rate(rankband_call_duration_seconds_bucket{api="client", method="submit"}[5m])
          )) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} takes {{ $value | humanizeDuration }} for a submit at p99. Check disks and CPU."
          runbook: docs/operating/runbook.md#a-hot-board

      - alert: RankbandDiskFilling
        expr: rankband_disk_free_bytes / rankband_disk_size_bytes < 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has {{ $value | humanizePercentage }} of its disk left. A full disk refuses writes."
          runbook: docs/operating/runbook.md#a-full-disk

      # A node without peers that refuses every submit sets off no other critical alert.
      - alert: RankbandDiskFull
        expr: rankband_disk_free_bytes / rankband_disk_size_bytes < 0.01
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The disk of {{ $labels.instance }} is full, or nearly. Free some space before any restart."
          runbook: docs/operating/runbook.md#a-full-disk

      - alert: RankbandMemoryFilling
        expr: sum without (part) (rankband_data_bytes) / rankband_memory_limit_bytes > 0.85
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} holds {{ $value | humanizePercentage }} of its --memory. Add a node."
          runbook: docs/operating/rebalancing.md#adding-and-removing-nodes

      - alert: RankbandCertificateExpiring
        expr: rankband_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        labels: {severity: warning}
        annotations:
          summary: "The certificate of {{ $labels.instance }} has less than 14 days left. Renew it and restart."
          runbook: docs/operating/security.md#your-own-certificates

      - alert: RankbandTokenExpiring
        expr: max by (job) (rankband_cluster_token_expiry_timestamp_seconds) - time() < 7 * 86400
        labels: {severity: warning}
        annotations:
          summary: "A token has less than 7 days left. Find it with `rankband tokens list`, and replace it."
          runbook: docs/operating/security.md#expiry-and-rotation
