# For `promtool test rules`. Each alert has a series that sets it off, and one that must not.
rule_files: [../../manifests/chart/files/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'shoal_database_down{database="bad", pod="manager-1"}', values: 1x120}
      - {series: 'shoal_database_down{database="bad", pod="manager-2"}', values: 1x120}
      - {series: 'shoal_database_down{database="good"}', values: 0x120}
      - {series: 'shoal_database_degraded{database="bad"}', values: 1x120}
      - {series: 'shoal_database_degraded{database="good"}', values: 0x110 1x10}
      - {series: 'shoal_database_stalled{database="bad"}', values: 1x120}
      - {series: 'shoal_database_stalled{database="good"}', values: 0x110 1x10}
      - {series: 'shoal_member_volume_free_bytes{database="bad"}', values: 9x120}
      - {series: 'shoal_member_volume_size_bytes{database="bad"}', values: 100x120}
      - {series: 'shoal_member_volume_free_bytes{database="good"}', values: 11x120}
      - {series: 'shoal_member_volume_size_bytes{database="good"}', values: 100x120}
      - {series: 'shoal_member_role{pod="leader", role="leader"}', values: 1x120}
      - {series: 'shoal_member_data_memory_bytes{database="bad", pod="leader"}', values: 91x120}
      - {series: 'shoal_member_data_memory_limit_bytes{database="bad", pod="leader"}', values: 100x120}
      - {series: 'shoal_member_data_memory_bytes{database="good", pod="leader"}', values: 89x120}
      - {series: 'shoal_member_data_memory_limit_bytes{database="good", pod="leader"}', values: 100x120}
      - {series: 'shoal_replica_lag_seconds{database="bad"}', values: 61x120}
      - {series: 'shoal_replica_lag_seconds{database="good"}', values: 0x118 600x2}
      - {series: 'shoal_member_connections{database="bad"}', values: 91x120}
      - {series: 'shoal_member_connections_limit{database="bad"}', values: 100x120}
      - {series: 'shoal_member_connections{database="good"}', values: 89x120}
      - {series: 'shoal_member_connections_limit{database="good"}', values: 100x120}
      - {series: 'shoal_member_archive_delay_seconds{database="bad"}', values: 0+60x120}
      - {series: 'shoal_member_archive_delay_seconds{database="good"}', values: 20x120}
      - {series: 'shoal_database_archiving{database="bad"}', values: 0x120}
      - {series: 'shoal_database_archiving{database="good"}', values: 1x100 0x20}
      - {series: 'shoal_drill_failed{database="bad"}', values: 1x120}
      - {series: 'shoal_drill_failed{database="good"}', values: 0x120}
      - {series: 'shoal_drill_inconclusive{database="bad"}', values: 1x120}
      - {series: 'shoal_drill_inconclusive{database="good"}', values: 0x120}
      - {series: 'shoal_database_damaged{database="bad"}', values: 1x120}
      - {series: 'shoal_database_damaged{database="good"}', values: 0x120}
      - {series: 'shoal_member_certificate_expiry_timestamp_seconds{database="bad"}', values: 86400x120}
      - {series: 'shoal_member_certificate_expiry_timestamp_seconds{database="good"}', values: 864000x120}
      - {series: 'shoal_reconciles_total{controller="bad", result="error"}', values: 0+1x120}
      - {series: 'shoal_reconciles_total{controller="good", result="error"}', values: 7x120}
      - {series: 'shoal_leader{pod="manager-1"}', values: 1x110 0x10}
    promql_expr_test:
      - expr: count(ALERTS{alertstate="firing"})
        eval_time: 2h
        exp_samples: [{value: 15}]
      - expr: count(count by (alertname) (ALERTS{alertstate="firing", database!="good", controller!="good"}))
        eval_time: 2h
        exp_samples: [{value: 15}]
      - expr: ALERTS{alertname="ShoalManagerAbsent"}
        eval_time: 100m
        exp_samples: []
