# Alert rules for Prometheus, over the controller's /metrics. List this file under rule_files.
# increase() misses the first value of a new series, so each rule that uses it looks for those too.
groups:
  - name: aidc
    rules:
      - alert: AidcSilentLoss
        expr: >-
          increase(aidc_link_silent_packets_total[5m]) > 0
          or (aidc_link_silent_packets_total > 0
          unless aidc_link_silent_packets_total offset 5m)
        labels: {severity: critical}
        annotations:
          summary: "Packets vanish after {{ $labels.port }}. `aidc events` names the jobs."
      - alert: AidcLinkErrors
        expr: >-
          increase(aidc_events_total{kind="link_errors"}[5m]) > 0
          or (aidc_events_total{kind="link_errors"} > 0
          unless aidc_events_total{kind="link_errors"} offset 5m)
        labels: {severity: critical}
        annotations:
          summary: "A link has begun to damage packets. `aidc status` names it."
      - alert: AidcCongestionDrops
        expr: >-
          increase(aidc_link_congestion_packets_total[5m]) > 0
          or (aidc_link_congestion_packets_total > 0
          unless aidc_link_congestion_packets_total offset 5m)
        labels: {severity: warning}
        annotations:
          summary: "The queue of {{ $labels.port }} overflows, so the fabric is not lossless."
      - alert: AidcLinkInQuarantine
        expr: aidc_quarantined_links > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A link keeps failing its probes. `aidc healing` names it."
      - alert: AidcFaultyLinkInUse
        expr: >-
          increase(aidc_events_total{kind="quarantine_refused"}[5m]) > 0
          or (aidc_events_total{kind="quarantine_refused"} > 0
          unless aidc_events_total{kind="quarantine_refused"} offset 5m)
        labels: {severity: critical}
        annotations:
          summary: "A faulty link stays in use: it is a last path, or healing is off."
      - alert: AidcAddedDelay
        expr: aidc_link_delay_seconds > 1.2 * min_over_time(aidc_link_delay_seconds[1d]) + 0.002
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The link at {{ $labels.port }} has become slower."
      - alert: AidcSwitchNotCounting
        expr: aidc_uncounted_switches > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Loss around some switches is unknown. `aidc healing` names them."
      - alert: AidcSiteOutOfTouch
        expr: aidc_site_in_touch == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Site {{ $labels.site }} gets no changes, and its loss is not counted."
      - alert: AidcAccountingStalled
        expr: time() - aidc_last_period_timestamp_seconds > 60 or absent(aidc_last_period_timestamp_seconds)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The controller has closed no interval for a minute."
