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
        expr: kubemq_stomp_backend_up == 0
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
