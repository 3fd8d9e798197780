# Prometheus alert rules. Scrape each replica's /_hopdiff/metrics, with the token as a bearer token.
groups:
  - name: hopdiff
    rules:
      - alert: PayloadCorrupted
        expr: sum by (route) (increase(hopdiff_exchanges_total{verdict="corrupted"}[10m])) > 0
        annotations:
          summary: "Payloads on {{ $labels.route }} are corrupted; see hopdiff log --verdict corrupted"

      - alert: PathSuspected
        expr: sum by (route) (increase(hopdiff_alerts_total{event="path.suspect"}[1h])) > 0
        annotations:
          summary: "Replies on {{ $labels.route }} keep losing a word; see hopdiff blame"

      - alert: MostlyUnverified
        expr: >
          sum by (route) (rate(hopdiff_exchanges_total{verdict="unverified"}[15m]))
          / sum by (route) (rate(hopdiff_exchanges_total[15m])) > 0.5
        for: 15m
        annotations:
          summary: "The gateway of {{ $labels.route }} may not be returning to its far tap"

      - alert: LedgerLosingRecords
        expr: increase(hopdiff_ledger_lost_total[10m]) > 0

      - alert: LedgerFallingBehind
        expr: hopdiff_ledger_backlog > 1000
        for: 5m

      - alert: SlowScrubbing
        expr: histogram_quantile(0.99, sum by (le) (rate(hopdiff_added_latency_seconds_bucket[10m]))) > 0.1
        for: 15m
