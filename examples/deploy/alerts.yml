# Prometheus's alert rules for `cudaring metrics`. They expect the scrape job to be called cudaring.
groups:
  - name: cudaring
    rules:
      - alert: CudaringMetricsDown
        expr: up{job="cudaring"} == 0
        for: 1m
        annotations:
          summary: "cudaring metrics at {{ $labels.instance }} does not answer"

      - alert: CudaringNoRings
        expr: up{job="cudaring"} == 1 unless on (job, instance) cudaring_up
        for: 1m
        annotations:
          summary: "{{ $labels.instance }} has no ring. Its server has stopped"

      - alert: CudaringRingDown
        expr: cudaring_up == 0
        for: 1m
        annotations:
          summary: "The producer of {{ $labels.ring }} is dead or frozen"

      - alert: CudaringCameraDown
        expr: cudaring_source_live{kind="frames"} == 0
        for: 1m
        annotations:
          summary: "The camera of {{ $labels.ring }} is away, broken or overloaded"

      - alert: CudaringConsumerStuck
        expr: cudaring_consumer_idle_seconds > 30 and cudaring_consumer_lag > 0
        for: 1m
        annotations:
          summary: "{{ $labels.consumer }} has stopped taking from {{ $labels.ring }}"

      - alert: CudaringConsumerLosesFrames
        expr: rate(cudaring_consumer_lost_total[2m]) > 0
        for: 5m
        annotations:
          summary: "{{ $labels.consumer }} is too slow for {{ $labels.ring }}"
