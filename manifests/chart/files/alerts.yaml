# Prometheus' rule file. The chart adds to each alert the address of its section in docs/runbooks.md.
groups:
  - name: shoal
    rules:
      - alert: ShoalDatabaseDown
        expr: max by (namespace, database) (shoal_database_down) == 1
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.namespace }}/{{ $labels.database }} takes no writes"}
      - alert: ShoalDatabaseDegraded
        expr: max by (namespace, database) (shoal_database_degraded) == 1
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.namespace }}/{{ $labels.database }} lacks a member"}
      - alert: ShoalDatabaseStalled
        expr: max by (namespace, database) (shoal_database_stalled) == 1
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.namespace }}/{{ $labels.database }} needs a person"}
      - alert: ShoalVolumeAlmostFull
        expr: shoal_member_volume_free_bytes / shoal_member_volume_size_bytes < 0.1
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.namespace }}/{{ $labels.pod }} has {{ $value | humanizePercentage }} of its volume left"}
      - alert: ShoalMemoryAlmostFull
        expr: shoal_member_data_memory_bytes / shoal_member_data_memory_limit_bytes > 0.9 and on (namespace, pod) shoal_member_role{role="leader"} == 1
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.namespace }}/{{ $labels.database }} uses {{ $value | humanizePercentage }} of maxmemory, at which it refuses writes"}
      - alert: ShoalReplicaLagging
        expr: shoal_replica_lag_seconds > 60
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.namespace }}/{{ $labels.replica }} is {{ $value | humanizeDuration }} behind"}
      - alert: ShoalConnectionsAlmostExhausted
        expr: shoal_member_connections / shoal_member_connections_limit > 0.9
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.namespace }}/{{ $labels.pod }} is about to refuse connections"}
      - alert: ShoalArchiveBehind
        expr: shoal_member_archive_delay_seconds > 300
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.namespace }}/{{ $labels.database }} has archived no log for {{ $value | humanizeDuration }}"}
      - alert: ShoalBackupsFailing
        expr: max by (namespace, database) (shoal_database_archiving) == 0
        for: 1h
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.namespace }}/{{ $labels.database }} cannot be restored to the present"}
      - alert: ShoalDrillFailed
        expr: max by (namespace, database) (shoal_drill_failed) == 1
        labels: {severity: critical}
        annotations: {summary: "A backup of {{ $labels.namespace }}/{{ $labels.database }} is damaged"}
      - alert: ShoalDrillInconclusive
        expr: max by (namespace, database) (shoal_drill_inconclusive) == 1
        labels: {severity: warning}
        annotations: {summary: "A backup of {{ $labels.namespace }}/{{ $labels.database }} could not be checked"}
      - alert: ShoalDataDamaged
        expr: max by (namespace, database) (shoal_database_damaged) == 1
        labels: {severity: critical}
        annotations: {summary: "A member of {{ $labels.namespace }}/{{ $labels.database }} has damaged data or a wrong index"}
      - alert: ShoalCertificateExpiring
        expr: min by (namespace, database) (shoal_member_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
        for: 1h
        labels: {severity: warning}
        annotations: {summary: "The certificate of {{ $labels.namespace }}/{{ $labels.database }} expires within a week"}
      - alert: ShoalManagerAbsent
        expr: absent(shoal_leader == 1)
        for: 2m
        labels: {severity: critical}
        annotations: {summary: No manager of Shoal's is at work}
      - alert: ShoalControllerFailing
        expr: sum by (controller) (rate(shoal_reconciles_total{result="error"}[5m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "Shoal's {{ $labels.controller }} controller keeps failing"}
