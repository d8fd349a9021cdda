# Prometheus alert rules for Stompgate. The thresholds are a starting point: set them from your own traffic.
groups:
  - name: stompgate
    rules:
      - alert: StompgateDown
        expr: up{job="stompgate"} == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes"
      - alert: StompgateBackEndAway
        expr: kubemq_stomp_backend_up == 0 unless on (job, instance) kubemq_stomp_group_active == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot take messages"
          description: KubeMQ is unreachable, or the embedded broker's disk is full. The log has the cause.
      - alert: StompgateBacklogGrowing
        expr: >-
          kubemq_stomp_queued_messages - kubemq_stomp_dead_letter_messages > 10000
          and deriv(kubemq_stomp_queued_messages[10m]) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanize }} messages wait on {{ $labels.instance }}, and the number is rising"
          description: The dashboard's Channels page shows which queue, and whether it has consumers.
      - alert: StompgateDeadLetters
        expr: increase(kubemq_stomp_dead_lettered_total[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "Messages became dead letters on {{ $labels.instance }}"
          description: Read them in the dlq. queue, mend the consumer, and move them back.
      - alert: StompgateDroppingEvents
        expr: rate(kubemq_stomp_dropped_events_total[5m]) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "A subscriber on {{ $labels.instance }} keeps losing events"
          description: The dashboard's Warnings page names it.
      - alert: StompgateAckTimeouts
        expr: rate(kubemq_stomp_ack_timeouts_total[5m]) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Deliveries keep timing out on {{ $labels.instance }}"
          description: Work is being done twice. The dashboard's Warnings page names the consumer.
      - alert: StompgateNearConnectionLimit
        expr: kubemq_stomp_connections / (kubemq_stomp_max_connections > 0) > 0.9
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is at {{ $value | humanizePercentage }} of CONNECTORS_STOMP_MAX_CONNECTIONS"
      - alert: StompgateNearBufferLimit
        expr: kubemq_stomp_buffered_bytes / kubemq_stomp_max_buffered_bytes > 0.8
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is at {{ $value | humanizePercentage }} of STOMPGATE_MAX_BUFFERED_BYTES"
      - alert: StompgateNotAcknowledging
        expr: kubemq_stomp_clients_not_acknowledging > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "A {{ $labels.protocol }} consumer on {{ $labels.instance }} takes messages and does not answer them"
          description: The dashboard's Connections page marks it.
      - alert: StompgateDataDamaged
        expr: kubemq_stomp_damaged_messages > 0 or kubemq_stomp_damage_found_total > 0
        labels: { severity: critical }
        annotations:
          summary: "The data of {{ $labels.instance }} is damaged"
          description: The log names what was found. Check the disk, stop the server and run stompgate repair.
      - alert: StompgateDiskLow
        expr: kubemq_stomp_disk_free_bytes < 1024 * 1024 * 1024
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} has {{ $value | humanize1024 }}B of disk left"
          description: On a full disk, queues and the store refuse messages. Drain or purge a backlog, or add room.
      - alert: StompgateDiskFilling
        expr: >-
          predict_linear(kubemq_stomp_disk_free_bytes[1h], 4 * 3600) < 0
          and deriv(kubemq_stomp_data_bytes[1h]) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "The data of {{ $labels.instance }} is growing, and its disk will be full within four hours"
      - alert: StompgateSlowSync
        expr: histogram_quantile(0.9, rate(kubemq_stomp_sync_duration_seconds_bucket[5m])) > 0.25
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "One commit in ten on {{ $labels.instance }} takes over 250 ms"
          description: Receipts for queues and the store wait for the disk.
      - alert: StompgateDelayedGrowing
        expr: kubemq_stomp_delayed_messages > 100000 and deriv(kubemq_stomp_delayed_messages[30m]) > 0
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanize }} delayed messages wait on {{ $labels.instance }}, and the number is rising"
  # Scrape every server of a group, standbys too. Two groups in one job need different databases or schemas.
  - name: stompgate-group
    rules:
      - alert: StompgateNoActiveServer
        expr: max by (job, group) (kubemq_stomp_group_active) == 0
        for: 30s
        labels: { severity: critical }
        annotations:
          summary: "No server of {{ $labels.group }} is active"
          description: Most often PostgreSQL or its synchronous replica is away. stompgate status names the cause.
      - alert: StompgateNoStandby
        expr: kubemq_stomp_group_standbys == 0 and kubemq_stomp_group_active == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "No standby could take over from {{ $labels.instance }}"
      - alert: StompgateFolderSetAside
        expr: kubemq_stomp_group_set_aside_folders > 0
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} has set aside data that the journal may lack"
          description: The log says why. Save what you need from the subfolder, and then remove it.
      - alert: StompgateJournalLarge
        expr: kubemq_stomp_journal_bytes > on (job, instance) (3 * kubemq_stomp_data_bytes + 256 * 1024 * 1024)
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "The journal of {{ $labels.instance }} takes {{ $value | humanize1024 }}B, and is not being shortened"
          description: The active server's log has the cause, such as no room for a snapshot.
  # These need /metrics/channels to be scraped. Dead letters are expected to wait, and have an alert above.
  - name: stompgate-queues
    rules:
      - alert: StompgateQueueUnconsumed
        expr: kubemq_stomp_queue_messages{queue!~"dlq\\..*"} > 0 and kubemq_stomp_queue_consumers == 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ with $labels.vhost }}{{ . }}:{{ end }}{{ $labels.queue }} holds {{ $value | humanize }} messages and has no consumer"
      - alert: StompgateQueueStale
        expr: kubemq_stomp_queue_oldest_age_seconds{queue!~"dlq\\..*"} > 900 and kubemq_stomp_queue_consumers > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The oldest message in {{ with $labels.vhost }}{{ . }}:{{ end }}{{ $labels.queue }} has waited {{ $value | humanizeDuration }}"
          description: Its consumers are behind or stuck, or the queue is paused.
      - alert: StompgateQueuesOmitted
        expr: >-
          kubemq_stomp_omitted_queues > 0
          and on (job, instance) min by (job, instance) (kubemq_stomp_queue_messages) > 0
        for: 15m
        labels: { severity: info }
        annotations:
          summary: "Queues that hold messages on {{ $labels.instance }} may have no metrics"
          description: Scrape /metrics/channels with a larger limit.
