# Add these entries to your own prometheus.yml. See docs/deploy.md.
rule_files:
  - rules.yml

scrape_configs:
  - job_name: stream-ocsvm
    static_configs:
      - targets: ["127.0.0.1:9464"]

  # The value and the band of each watched series, under that series' own job and instance.
  - job_name: stream-ocsvm-series
    metrics_path: /series
    honor_labels: true
    static_configs:
      - targets: ["127.0.0.1:9464"]
