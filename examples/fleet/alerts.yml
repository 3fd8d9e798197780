# Prometheus alert rules. To test a change: promtool test rules alerts.test.yml
groups:
  - name: hopdiff
    rules:
      # `increase` misses what came before a replica's first scrape, so a young counter counts whole.
      - record: route_event:hopdiff_alerts:increase15m
        expr: >
          sum by (route, event) (
            (hopdiff_alerts_total and time() - hopdiff_alerts_created < 15 * 60)
            or increase(hopdiff_alerts_total[15m]))

      - alert: PayloadCorrupted
        expr: >
          sum by (route) (
            (hopdiff_exchanges_total{verdict="corrupted"} and time() - hopdiff_exchanges_created < 15 * 60)
            or increase(hopdiff_exchanges_total{verdict="corrupted"}[15m])) > 0
        annotations:
          summary: "Payloads on {{ $labels.route }} are corrupted; see hopdiff log --verdict corrupted"

      - alert: PathSuspected
        expr: route_event:hopdiff_alerts:increase15m{event="path.suspect"} > 0
        annotations:
          summary: "Replies on {{ $labels.route }} keep losing a word; see hopdiff blame"

      - alert: PromptChanged
        expr: route_event:hopdiff_alerts:increase15m{event=~"context.lost|tokens.unexplained|history.changed"} > 0
        annotations: &see_alerts
          summary: "See hopdiff alerts --route {{ $labels.route }} --event {{ $labels.event }}"

      - alert: ModelChanged   # the gateway's fallback to another model counts
        expr: route_event:hopdiff_alerts:increase15m{event="model.changed"} > 0
        annotations: *see_alerts

      - alert: CacheLost
        expr: route_event:hopdiff_alerts:increase15m{event="cache.lost"} > 0
        annotations: *see_alerts

      - alert: RepliesBroken
        expr: route_event:hopdiff_alerts:increase15m{event=~"reply.empty|reply.malformed|reply.off_spec"} > 0
        annotations: *see_alerts

      - alert: MostlyUnverified
        expr: >
          sum by (route) (rate(hopdiff_exchanges_total{verdict="unverified"}[15m]))
          / sum by (route) (rate(hopdiff_exchanges_total[15m])) > 0.5
        for: 15m
        annotations:
          summary: "Requests on {{ $labels.route }} do not pair; check the database and the far taps"

      - alert: ReplicaDown
        expr: up{job="hopdiff"} == 0
        for: 1m

      - alert: LedgerLosingRecords
        expr: increase(hopdiff_ledger_lost_total[15m]) > 0

      - alert: LedgerFallingBehind
        expr: hopdiff_ledger_backlog > 1000
        for: 5m

      - alert: SlowScrubbing
        expr: histogram_quantile(0.99, sum by (le) (rate(hopdiff_added_latency_seconds_bucket[10m]))) > 0.1
        for: 15m
