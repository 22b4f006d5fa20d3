# Prometheus's rules for convd. List this file under rule_files, or make its groups
# the spec of a PrometheusRule. The thresholds are a start: set them to your goals.
groups:
  - name: convd
    rules:
      # The chart's autoscaler reads it. With no named model it counts all runs.
      - record: convd_queue_seconds_mean
        expr: >-
          sum by (namespace, pod) (rate(convd_model_queue_seconds_sum[1m]))
          / clamp_min(sum by (namespace, pod) (rate(convd_model_queue_seconds_count[1m])), 0.001)
          or sum by (namespace, pod) (rate(convd_queue_seconds_sum[1m]))
          / clamp_min(sum by (namespace, pod) (rate(convd_queue_seconds_count[1m])), 0.001)

      - alert: ConvdEngineDown
        expr: convd_engine_up < 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has no engine on {{ $labels.device }}. Its log says why."

      - alert: ConvdEngineRestarting
        expr: increase(convd_engine_restarts_total[15m]) > 2
        labels: {severity: warning}
        annotations:
          summary: "The driver of {{ $labels.device }} on {{ $labels.instance }} keeps crashing or hanging."

      - alert: ConvdModelFailedToLoad
        expr: convd_model_load_failed > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot load {{ $labels.model }}. `convd status` says why."

      - alert: ConvdModelErrors
        expr: >-
          sum by (model) (rate(convd_model_requests_total{code!~"OK|CANCELLED"}[5m]))
          / sum by (model) (rate(convd_model_requests_total[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the calls of {{ $labels.model }} fail."

      - alert: ConvdModelQueueing
        expr: >-
          histogram_quantile(0.99, sum by (model, le) (rate(convd_model_queue_seconds_bucket[5m]))) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Calls of {{ $labels.model }} wait up to {{ $value | humanizeDuration }}. Add replicas."

      - alert: ConvdDeviceMemoryFull
        expr: convd_device_memory_bytes / convd_device_capacity_bytes > 0.95
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.device }} on {{ $labels.instance }} is nearly full."

      - alert: ConvdOpenFiles
        expr: process_open_fds / process_max_fds * on (job, instance) convd_build_info > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is running out of open files. Raise its limit."
