# Alerts for the detector itself, whether watch or the Kafka daemon. See docs/deploy.md.
groups:
  - name: stream-ocsvm
    rules:
      - alert: StreamOcsvmDown
        expr: up{job="stream-ocsvm"} == 0 or absent(up{job="stream-ocsvm"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: stream-ocsvm does not answer, so no anomaly is paged.

      - alert: StreamOcsvmNotReady
        expr: stream_ocsvm_ready == 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: stream-ocsvm cannot do all of its job. Its /readyz says why.

      - alert: StreamOcsvmBehind
        expr: stream_ocsvm_query_lag_seconds > 300 or (stream_ocsvm_lag > 1000 and deriv(stream_ocsvm_lag[10m]) >= 0)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: stream-ocsvm is behind its input, so pages come late.

      - alert: StreamOcsvmNoRecords
        expr: sum by (job, instance) (rate(stream_ocsvm_records_total[15m])) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: stream-ocsvm has had no record for 20 minutes.

      - alert: StreamOcsvmPagesLost
        expr: increase(stream_ocsvm_pages_refused_total[1h]) + increase(stream_ocsvm_pages_dropped_total[1h]) > 0
        labels: {severity: critical}
        annotations:
          summary: A page from stream-ocsvm was refused or dropped. Its log says why.
