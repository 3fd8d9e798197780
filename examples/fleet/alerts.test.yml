# "0x20" is 21 zeros, "0+9x20" counts up in nines, and "_" is a missing sample.
rule_files: [alerts.yml]

tests:
  - name: a healthy fleet is quiet, with a restart, an old alert and a few cache hits
    interval: 1m
    input_series:
      - { series: 'up{job="hopdiff"}', values: 1x30 0 1x10 }
      - { series: 'hopdiff_exchanges_total{route="/a",verdict="equivalent"}', values: 0+90x30 0+90x10 }
      - { series: 'hopdiff_exchanges_total{route="/a",verdict="unverified"}', values: 0+10x30 0+10x10 }
      - { series: 'hopdiff_exchanges_total{route="/a",verdict="corrupted"}', values: 0x40 }
      - { series: 'hopdiff_alerts_total{route="/a",event="cache.lost"}', values: 1x30 0x10 }
      - { series: 'hopdiff_alerts_created{route="/a",event="cache.lost"}', values: 0x30 1860x10 }
      - { series: hopdiff_ledger_lost_total, values: 0x40 }
      - { series: hopdiff_ledger_backlog, values: 0x30 2000 0x10 }
      - { series: 'hopdiff_added_latency_seconds_bucket{le="0.1"}', values: 0+100x40 }
      - { series: 'hopdiff_added_latency_seconds_bucket{le="+Inf"}', values: 0+100x40 }
    promql_expr_test:
      - { eval_time: 40m, expr: 'count_over_time(ALERTS{alertstate="firing"}[20m])', exp_samples: [] }

  - name: one occurrence of each event fires its rule, for a quarter of an hour
    interval: 1m
    input_series:
      - { series: 'hopdiff_exchanges_total{route="/a",verdict="corrupted"}', values: 0x20 1x20 }
      - { series: 'hopdiff_alerts_total{route="/a",event="path.suspect"}', values: 0x20 1x20 }
      - { series: 'hopdiff_alerts_total{route="/a",event="context.lost"}', values: 0x20 1x20 }
      - { series: 'hopdiff_alerts_total{route="/a",event="tokens.unexplained"}', values: 0x20 1x20 }
      - { series: 'hopdiff_alerts_total{route="/a",event="history.changed"}', values: 0x20 1x20 }
      - { series: 'hopdiff_alerts_total{route="/a",event="model.changed"}', values: 0x20 1x20 }
      - { series: 'hopdiff_alerts_total{route="/a",event="cache.lost"}', values: 0x20 1x20 }
      - { series: 'hopdiff_alerts_total{route="/a",event="reply.empty"}', values: 0x20 1x20 }
      - { series: 'hopdiff_alerts_total{route="/a",event="reply.malformed"}', values: 0x20 1x20 }
      - { series: 'hopdiff_alerts_total{route="/a",event="reply.off_spec"}', values: 0x20 1x20 }
    promql_expr_test:
      - eval_time: 21m
        expr: &firing count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples:
          - { labels: '{alertname="PayloadCorrupted"}', value: 1 }
          - { labels: '{alertname="PathSuspected"}', value: 1 }
          - { labels: '{alertname="PromptChanged"}', value: 3 }
          - { labels: '{alertname="ModelChanged"}', value: 1 }
          - { labels: '{alertname="CacheLost"}', value: 1 }
          - { labels: '{alertname="RepliesBroken"}', value: 3 }
      - { eval_time: 37m, expr: *firing, exp_samples: [] }

  - name: what came before a replica's first scrape fires too
    interval: 1m
    input_series:
      - { series: 'hopdiff_exchanges_total{route="/a",verdict="corrupted"}', values: _x20 1x5 }
      - { series: 'hopdiff_exchanges_created{route="/a",verdict="corrupted"}', values: _x20 1190x5 }
      - { series: 'hopdiff_alerts_total{route="/a",event="model.changed"}', values: _x20 1x5 }
      - { series: 'hopdiff_alerts_created{route="/a",event="model.changed"}', values: _x20 1190x5 }
    promql_expr_test:
      - eval_time: 20m
        expr: *firing
        exp_samples:
          - { labels: '{alertname="PayloadCorrupted"}', value: 1 }
          - { labels: '{alertname="ModelChanged"}', value: 1 }

  - name: lasting trouble in hopdiff itself fires
    interval: 1m
    input_series:
      - { series: 'up{job="hopdiff"}', values: 0x20 }
      - { series: 'hopdiff_exchanges_total{route="/a",verdict="equivalent"}', values: 0+10x20 }
      - { series: 'hopdiff_exchanges_total{route="/a",verdict="unverified"}', values: 0+90x20 }
      - { series: hopdiff_ledger_lost_total, values: 0x15 1x5 }
      - { series: hopdiff_ledger_backlog, values: 2000x20 }
      - { series: 'hopdiff_added_latency_seconds_bucket{le="0.1"}', values: 0+90x20 }
      - { series: 'hopdiff_added_latency_seconds_bucket{le="0.5"}', values: 0+100x20 }
      - { series: 'hopdiff_added_latency_seconds_bucket{le="+Inf"}', values: 0+100x20 }
    promql_expr_test:
      - eval_time: 20m
        expr: *firing
        exp_samples:
          - { labels: '{alertname="ReplicaDown"}', value: 1 }
          - { labels: '{alertname="MostlyUnverified"}', value: 1 }
          - { labels: '{alertname="LedgerLosingRecords"}', value: 1 }
          - { labels: '{alertname="LedgerFallingBehind"}', value: 1 }
          - { labels: '{alertname="SlowScrubbing"}', value: 1 }
