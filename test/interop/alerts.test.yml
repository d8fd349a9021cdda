# For `promtool test rules`. In each case, "ill" must raise the alerts and the others must not.
rule_files: [../../deploy/alerts.yml]
tests:
  - name: the server and its clients
    interval: 1m
    input_series:
      - { series: 'up{job="stompgate", instance="ill"}', values: 0x40 }
      - { series: 'up{job="stompgate", instance="well"}', values: 1x40 }
      - { series: 'kubemq_stomp_backend_up{instance="ill"}', values: 0x40 }
      - { series: 'kubemq_stomp_backend_up{instance="well"}', values: 1x40 }
      - { series: 'kubemq_stomp_queued_messages{instance="ill"}', values: 20000+10x40 }
      - { series: 'kubemq_stomp_dead_letter_messages{instance="ill"}', values: 0x40 }
      - { series: 'kubemq_stomp_queued_messages{instance="well"}', values: 20000-10x40 }
      - { series: 'kubemq_stomp_dead_letter_messages{instance="well"}', values: 0x40 }
      - { series: 'kubemq_stomp_dead_lettered_total{instance="ill"}', values: 0+1x40 }
      - { series: 'kubemq_stomp_dead_lettered_total{instance="well"}', values: 7x40 }
      - { series: 'kubemq_stomp_dropped_events_total{instance="ill"}', values: 0+1x40 }
      - { series: 'kubemq_stomp_dropped_events_total{instance="well"}', values: 7x40 }
      - { series: 'kubemq_stomp_ack_timeouts_total{instance="ill"}', values: 0+1x40 }
      - { series: 'kubemq_stomp_ack_timeouts_total{instance="well"}', values: 7x40 }
      - { series: 'kubemq_stomp_connections{instance="ill"}', values: 95x40 }
      - { series: 'kubemq_stomp_max_connections{instance="ill"}', values: 100x40 }
      - { series: 'kubemq_stomp_connections{instance="well"}', values: 95x40 }
      - { series: 'kubemq_stomp_max_connections{instance="well"}', values: 0x40 }
      - { series: 'kubemq_stomp_buffered_bytes{instance="ill"}', values: 90x40 }
      - { series: 'kubemq_stomp_max_buffered_bytes{instance="ill"}', values: 100x40 }
      - { series: 'kubemq_stomp_buffered_bytes{instance="well"}', values: 50x40 }
      - { series: 'kubemq_stomp_max_buffered_bytes{instance="well"}', values: 100x40 }
      - { series: 'kubemq_stomp_clients_not_acknowledging{instance="ill", protocol="grpc"}', values: 1x40 }
      - { series: 'kubemq_stomp_clients_not_acknowledging{instance="well", protocol="grpc"}', values: 0x25 1x15 }
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="StompgateDown", instance="ill"}', value: 1 }
          - { labels: '{alertname="StompgateBackEndAway", instance="ill"}', value: 1 }
          - { labels: '{alertname="StompgateBacklogGrowing", instance="ill"}', value: 1 }
          - { labels: '{alertname="StompgateDeadLetters", instance="ill"}', value: 1 }
          - { labels: '{alertname="StompgateDroppingEvents", instance="ill"}', value: 1 }
          - { labels: '{alertname="StompgateAckTimeouts", instance="ill"}', value: 1 }
          - { labels: '{alertname="StompgateNearConnectionLimit", instance="ill"}', value: 1 }
          - { labels: '{alertname="StompgateNearBufferLimit", instance="ill"}', value: 1 }
          - { labels: '{alertname="StompgateNotAcknowledging", instance="ill"}', value: 1 }

  - name: the disk
    interval: 1m
    input_series:
      - { series: 'kubemq_stomp_damage_found_total{instance="ill"}', values: 1x80 }
      - { series: 'kubemq_stomp_damaged_messages{instance="well"}', values: 0x80 }
      - { series: 'kubemq_stomp_disk_free_bytes{instance="ill"}', values: 1288490188-10737418x80 }
      - { series: 'kubemq_stomp_data_bytes{instance="ill"}', values: 0+10737418x80 }
      - { series: 'kubemq_stomp_disk_free_bytes{instance="well"}', values: 90000000000-10737418x80 }
      - { series: 'kubemq_stomp_data_bytes{instance="well"}', values: 0+10737418x80 }
      - { series: 'kubemq_stomp_sync_duration_seconds_bucket{instance="ill", le="0.25"}', values: 0+50x80 }
      - { series: 'kubemq_stomp_sync_duration_seconds_bucket{instance="ill", le="1"}', values: 0+100x80 }
      - { series: 'kubemq_stomp_sync_duration_seconds_bucket{instance="ill", le="+Inf"}', values: 0+100x80 }
      - { series: 'kubemq_stomp_sync_duration_seconds_bucket{instance="well", le="0.25"}', values: 0+99x80 }
      - { series: 'kubemq_stomp_sync_duration_seconds_bucket{instance="well", le="1"}', values: 0+100x80 }
      - { series: 'kubemq_stomp_sync_duration_seconds_bucket{instance="well", le="+Inf"}', values: 0+100x80 }
      - { series: 'kubemq_stomp_delayed_messages{instance="ill"}', values: 200000+10x80 }
      - { series: 'kubemq_stomp_delayed_messages{instance="well"}', values: 200000-10x80 }
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 70m
        exp_samples:
          - { labels: '{alertname="StompgateDataDamaged", instance="ill"}', value: 1 }
          - { labels: '{alertname="StompgateDiskLow", instance="ill"}', value: 1 }
          - { labels: '{alertname="StompgateDiskFilling", instance="ill"}', value: 1 }
          - { labels: '{alertname="StompgateSlowSync", instance="ill"}', value: 1 }
          - { labels: '{alertname="StompgateDelayedGrowing", instance="ill"}', value: 1 }
    alert_rule_test:
      - alertname: StompgateDiskLow
        eval_time: 70m
        exp_alerts:
          - exp_labels: { instance: ill, severity: critical }
            exp_annotations:
              summary: ill has 512MiB of disk left
              description: On a full disk, queues and the store refuse messages. Drain or purge a backlog, or add room.

  - name: groups
    interval: 1m
    input_series:
      - { series: 'kubemq_stomp_backend_up{instance="ill"}', values: 1x40 }
      - { series: 'kubemq_stomp_group_active{instance="ill", group="lonely"}', values: 1x40 }
      - { series: 'kubemq_stomp_group_standbys{instance="ill", group="lonely"}', values: 0x40 }
      - { series: 'kubemq_stomp_group_set_aside_folders{instance="ill", group="lonely"}', values: 1x40 }
      - { series: 'kubemq_stomp_journal_bytes{instance="ill", group="lonely"}', values: 5000000000x40 }
      - { series: 'kubemq_stomp_data_bytes{instance="ill"}', values: 1000000000x40 }
      - { series: 'kubemq_stomp_backend_up{instance="idle"}', values: 0x40 }
      - { series: 'kubemq_stomp_group_active{instance="idle", group="leaderless"}', values: 0x40 }
      - { series: 'kubemq_stomp_group_standbys{instance="idle", group="leaderless"}', values: 1x40 }
      - { series: 'kubemq_stomp_group_set_aside_folders{instance="idle", group="leaderless"}', values: 0x40 }
      - { series: 'kubemq_stomp_backend_up{instance="well"}', values: 1x40 }
      - { series: 'kubemq_stomp_group_active{instance="well", group="whole"}', values: 1x40 }
      - { series: 'kubemq_stomp_group_standbys{instance="well", group="whole"}', values: 1x40 }
      - { series: 'kubemq_stomp_group_set_aside_folders{instance="well", group="whole"}', values: 0x40 }
      - { series: 'kubemq_stomp_journal_bytes{instance="well", group="whole"}', values: 3000000000x40 }
      - { series: 'kubemq_stomp_data_bytes{instance="well"}', values: 1000000000x40 }
      - { series: 'kubemq_stomp_backend_up{instance="spare"}', values: 0x40 }
      - { series: 'kubemq_stomp_group_active{instance="spare", group="whole"}', values: 0x40 }
      - { series: 'kubemq_stomp_group_standbys{instance="spare", group="whole"}', values: 1x40 }
      - { series: 'kubemq_stomp_group_set_aside_folders{instance="spare", group="whole"}', values: 0x40 }
    promql_expr_test:
      - expr: count by (alertname, instance, group) (ALERTS{alertstate="firing"})
        eval_time: 35m
        exp_samples:
          - { labels: '{alertname="StompgateNoActiveServer", group="leaderless"}', value: 1 }
          - { labels: '{alertname="StompgateNoStandby", instance="ill", group="lonely"}', value: 1 }
          - { labels: '{alertname="StompgateFolderSetAside", instance="ill", group="lonely"}', value: 1 }
          - { labels: '{alertname="StompgateJournalLarge", instance="ill"}', value: 1 }

  - name: queues
    interval: 1m
    input_series:
      - { series: 'kubemq_stomp_queue_messages{instance="ill", queue="orphan"}', values: 3x30 }
      - { series: 'kubemq_stomp_queue_consumers{instance="ill", queue="orphan"}', values: 0x30 }
      - { series: 'kubemq_stomp_queue_oldest_age_seconds{instance="ill", queue="orphan"}', values: 0+60x30 }
      - { series: 'kubemq_stomp_queue_messages{instance="ill", queue="stuck"}', values: 3x30 }
      - { series: 'kubemq_stomp_queue_consumers{instance="ill", queue="stuck"}', values: 2x30 }
      - { series: 'kubemq_stomp_queue_oldest_age_seconds{instance="ill", queue="stuck"}', values: 0+60x30 }
      - { series: 'kubemq_stomp_omitted_queues{instance="ill"}', values: 5x30 }
      - { series: 'kubemq_stomp_queue_messages{instance="well", queue="dlq.jobs"}', values: 3x30 }
      - { series: 'kubemq_stomp_queue_consumers{instance="well", queue="dlq.jobs"}', values: 0x30 }
      - { series: 'kubemq_stomp_queue_messages{instance="well", queue="empty"}', values: 0x30 }
      - { series: 'kubemq_stomp_queue_consumers{instance="well", queue="empty"}', values: 0x30 }
      - { series: 'kubemq_stomp_queue_messages{instance="well", queue="busy"}', values: 300x30 }
      - { series: 'kubemq_stomp_queue_consumers{instance="well", queue="busy"}', values: 2x30 }
      - { series: 'kubemq_stomp_queue_oldest_age_seconds{instance="well", queue="busy"}', values: 5x30 }
      - { series: 'kubemq_stomp_omitted_queues{instance="well"}', values: 5x30 }
    promql_expr_test:
      - expr: count by (alertname, instance, queue) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples:
          - { labels: '{alertname="StompgateQueueUnconsumed", instance="ill", queue="orphan"}', value: 1 }
          - { labels: '{alertname="StompgateQueueStale", instance="ill", queue="stuck"}', value: 1 }
          - { labels: '{alertname="StompgateQueuesOmitted", instance="ill"}', value: 1 }
    alert_rule_test:
      - alertname: StompgateQueueUnconsumed
        eval_time: 25m
        exp_alerts:
          - exp_labels: { instance: ill, queue: orphan, severity: warning }
            exp_annotations: { summary: orphan holds 3 messages and has no consumer }
