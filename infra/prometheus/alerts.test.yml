# Run with `promtool test rules alerts.test.yml`. Each alert must stay quiet once, and fire once.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - interval: 1m
    input_series:
      - series: up{job="gaswise", instance="advisor"}
        values: 1+0x9 0+0x10
    alert_rule_test:
      - alertname: GaswiseDown
        eval_time: 11m
      - alertname: GaswiseDown
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: critical, job: "gaswise", instance: "advisor"}
            exp_annotations:
              summary: A gaswise process cannot be scraped
              description: Check that it runs, and that Prometheus sends its token.

  - interval: 1m
    input_series:
      - series: gaswise_troubled_parts{condition="failing"}
        values: 0+0x9 1+0x10
      - series: gaswise_troubled_parts{condition="degraded"}
        values: 1+0x20
    alert_rule_test:
      - alertname: GaswisePartFailing
        eval_time: 14m
      - alertname: GaswisePartFailing
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical, condition: "failing"}
            exp_annotations:
              summary: A process cannot reach its node or broker
              description: Its /readyz and its log name the cause, and `gaswise doctor` the cure.

  - interval: 1m
    input_series:
      - series: gaswise_troubled_parts{condition="degraded"}
        values: 0+0x9 1+0x40
    alert_rule_test:
      - alertname: GaswisePartDegraded
        eval_time: 35m
      - alertname: GaswisePartDegraded
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning, condition: "degraded"}
            exp_annotations:
              summary: A process is doing only part of its job
              description: Its /readyz and its log name the cause, such as an explorer that is down.

  - interval: 1m
    input_series:
      - series: gaswise_advice_stale{chain="1"}
        values: 0 0 1 1 0+0x5 1+0x10
      - series: gaswise_advice_stale{chain="10"}
        values: 0+0x20
    alert_rule_test:
      - alertname: GaswiseAdviceStale
        eval_time: 4m
      - alertname: GaswiseAdviceStale
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: critical, chain: "1"}
            exp_annotations:
              summary: Advice is stale
              description: No block is reaching the gateway, so clients wait until their deadlines. Check the node, the listener and the advisor.

  - interval: 1m
    input_series:
      - series: gaswise_head_lag_blocks{chain="1"}
        values: 0+0x30
      - series: gaswise_advisor_lag_blocks{chain="1"}
        values: 500 200 2+0x7 40+0x20
    alert_rule_test:
      - alertname: GaswiseHeadLag
        eval_time: 11m
      - alertname: GaswiseHeadLag
        eval_time: 21m
        exp_alerts:
          - exp_labels: {severity: warning, chain: "1"}
            exp_annotations:
              summary: The listener or the advisor is behind the chain
              description: Raise --rpc-rate or the daily budget, or give the process more CPU.

  - interval: 1m
    input_series:
      - series: gaswise_advice_latency_seconds_bucket{chain="1", le="1"}
        values: 0+5x20 100+0x20
      - series: gaswise_advice_latency_seconds_bucket{chain="1", le="5"}
        values: 0+5x40
      - series: gaswise_advice_latency_seconds_bucket{chain="1", le="+Inf"}
        values: 0+5x40
    alert_rule_test:
      - alertname: GaswiseAdviceSlow
        eval_time: 20m
      - alertname: GaswiseAdviceSlow
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, chain: "1"}
            exp_annotations:
              summary: Advice comes over a second after its block
              description: Check the broker, the load on the advisor's machine, and that the machines' clocks agree.

  - interval: 1m
    input_series:
      - series: gaswise_node_calls_total{chain="1", outcome="ok"}
        values: 0+60x50
      - series: gaswise_node_calls_total{chain="1", outcome="error"}
        values: 0+1x20 60+40x29
    alert_rule_test:
      - alertname: GaswiseNodeErrors
        eval_time: 20m
      - alertname: GaswiseNodeErrors
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, chain: "1"}
            exp_annotations:
              summary: Over a fifth of the calls to the node fail
              description: Run `gaswise doctor`, and give a spare node as a second --rpc-url.

  - interval: 1m
    input_series:
      - series: gaswise_realised_saving_ratio{chain="1", patience="medium", policy="knn"}
        values: -0.01+0x900
      - series: gaswise_realised_saving_ratio{chain="1", patience="medium", policy="rank"}
        values: 0.03+0x399 -0.02+0x500
    alert_rule_test:
      - alertname: GaswiseWaitingLoses
        eval_time: 390m
      - alertname: GaswiseWaitingLoses
        eval_time: 780m
        exp_alerts:
          - exp_labels: {severity: warning, chain: "1"}
            exp_annotations:
              summary: Following any policy has cost more than submitting at once
              description: Fees have kept rising, or this chain does not reward waiting. Backtest its recent blocks.

  - interval: 1m
    input_series:
      - series: gaswise_consumer_lag_records{stage="resolver"}
        values: 5000+0x9 0+0x9 2000+0x20
    alert_rule_test:
      - alertname: GaswiseConsumerLag
        eval_time: 16m
      - alertname: GaswiseConsumerLag
        eval_time: 36m
        exp_alerts:
          - exp_labels: {severity: warning, stage: "resolver"}
            exp_annotations:
              summary: A stage is behind its topics
              description: Its log says whether it is retrying or only slow.

  - interval: 1m
    input_series:
      - series: gaswise_consumer_lag_records{stage="auditor"}
        values: 4+0x240
      - series: gaswise_records_total{stage="auditor"}
        values: 0+1x90 90+0x149
    alert_rule_test:
      - alertname: GaswiseAuditsStuck
        eval_time: 90m
      - alertname: GaswiseAuditsStuck
        eval_time: 220m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Jobs are waiting, and no audit has ended for an hour
              description: Read the auditors' logs.

  - interval: 1m
    input_series:
      - series: gaswise_resolver_waiting{chain="1", work="jobs"}
        values: 0+10x150
      - series: gaswise_resolver_waiting{chain="1", work="lookups"}
        values: 9000+0x150
    alert_rule_test:
      - alertname: GaswiseAuditBacklog
        eval_time: 90m
      - alertname: GaswiseAuditBacklog
        eval_time: 120m
        exp_alerts:
          - exp_labels: {severity: warning, chain: "1"}
            exp_annotations:
              summary: Contracts come faster than they are audited
              description: Add auditors and raise --audit-window, or narrow the input with --watch.

  - interval: 1m
    input_series:
      - series: gaswise_audits_total{outcome="failed"}
        values: 0+1x150
      - series: gaswise_audits_total{outcome="done"}
        values: 0+3x60 180+0x89
    alert_rule_test:
      - alertname: GaswiseAuditsFailing
        eval_time: 60m
      - alertname: GaswiseAuditsFailing
        eval_time: 140m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Most audits fail
              description: Compilers may be out of reach, or --audit-memory-mb too low. The reports give the reasons.

  - interval: 1m
    input_series:
      - series: gaswise_model_failures_total
        values: 0 1 2+0x58 3+1x40
    alert_rule_test:
      - alertname: GaswiseModelsFailing
        eval_time: 60m
      - alertname: GaswiseModelsFailing
        eval_time: 95m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The model stages keep failing
              description: Audits go on with rules alone. Run `gaswise doctor`, and read `models.failures` in a report.

  - interval: 1m
    input_series:
      - series: gaswise_dead_letters_total{stage="advisor"}
        values: 0+0x9 1+0x90
    alert_rule_test:
      - alertname: GaswiseDeadLetters
        eval_time: 90m
      - alertname: GaswiseDeadLetters
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, stage: "advisor"}
            exp_annotations:
              summary: A stage has refused records
              description: "`gaswise dead-letters` lists them with their causes."

  - interval: 1m
    input_series:
      - series: gaswise_overtaken_records_total{stage="resolver"}
        values: 0+0x9 70+0x90
    alert_rule_test:
      - alertname: GaswiseRecordsLost
        eval_time: 90m
      - alertname: GaswiseRecordsLost
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, stage: "resolver"}
            exp_annotations:
              summary: Retention deleted records before a stage had read them
              description: The stage was down, or behind, for longer than its topic keeps records.

  - interval: 1m
    input_series:
      - series: gaswise_skipped_blocks_total{chain="1", work="headers"}
        values: 0+0x99
      - series: gaswise_shed_lookups_total{chain="1"}
        values: 0+0x9 3+0x90
    alert_rule_test:
      - alertname: GaswiseWorkShed
        eval_time: 90m
      - alertname: GaswiseWorkShed
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, chain: "1"}
            exp_annotations:
              summary: Blocks or source look-ups were passed over
              description: Some contracts will not be audited. The log says which bound was reached.

  - interval: 1m
    input_series:
      - series: gaswise_set_aside_blocks{chain="1"}
        values: 0+0x4 3+0x9 0+0x4 1+0x30
      - series: gaswise_given_up_blocks{chain="1"}
        values: 0+0x9 30+0x120 0+0x20
      - series: gaswise_foreign_headers_total{chain="1"}
        values: 0+0x9 5+5x9 50+0x30
    alert_rule_test:
      - alertname: GaswiseBlocksSetAside
        eval_time: 25m
      - alertname: GaswiseBlocksSetAside
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, chain: "1"}
            exp_annotations:
              summary: The node keeps failing to serve some blocks
              description: Their contracts are late, and not lost. The listener's /readyz names the blocks and the node's answer.
      - alertname: GaswiseBlocksGivenUp
        eval_time: 140m
      - alertname: GaswiseBlocksGivenUp
        eval_time: 120m
        exp_alerts:
          - exp_labels: {severity: warning, chain: "1"}
            exp_annotations:
              summary: Some blocks were never searched for deployments
              description: The listener's /readyz names them. Give it a node that has them and run `gaswise rescan`, or accept the loss with `gaswise rescan --dismiss`.
      - alertname: GaswiseSecondListener
        eval_time: 40m
      - alertname: GaswiseSecondListener
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, chain: "1"}
            exp_annotations:
              summary: Two listeners publish one chain on the same topics
              description: Stop one. Blocks arrive twice and out of order, and the node is asked twice.

  - interval: 1m
    input_series:
      - series: gaswise_relay_overdue_transactions{chain="1"}
        values: 0+0x9 1 0+0x60
      - series: gaswise_relay_late_transactions{chain="1"}
        values: 4+0x29 5+0x40
      - series: gaswise_relay_stranded_transactions{chain="1"}
        values: 0+0x4 1 0+0x9 2+0x9 0+0x40
      - series: gaswise_relay_transactions{chain="1", state="failed"}
        values: 7+0x19 8+0x50
    alert_rule_test:
      - alertname: GaswiseTransactionLate
        eval_time: 5m
      - alertname: GaswiseTransactionLate
        eval_time: 20m
      - alertname: GaswiseTransactionLate
        eval_time: 60m
      - alertname: GaswiseTransactionLate
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, chain: "1"}
            exp_annotations:
              summary: A transaction has missed its deadline
              description: Run `gaswise transactions`. Its reason says what keeps it from a block; if nothing does, its tip is too low.
      - alertname: GaswiseTransactionLate
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: critical, chain: "1"}
            exp_annotations:
              summary: A transaction has missed its deadline
              description: Run `gaswise transactions`. Its reason says what keeps it from a block; if nothing does, its tip is too low.
      - alertname: GaswiseTransactionStranded
        eval_time: 5m
      - alertname: GaswiseTransactionStranded
        eval_time: 40m
      - alertname: GaswiseTransactionStranded
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, chain: "1"}
            exp_annotations:
              summary: A transaction cannot be included
              description: Run `gaswise transactions`. Sign it again with higher fees, or send the nonce that it waits for.
      - alertname: GaswiseTransactionFailed
        eval_time: 10m
      - alertname: GaswiseTransactionFailed
        eval_time: 60m
      - alertname: GaswiseTransactionFailed
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, chain: "1"}
            exp_annotations:
              summary: The relay gave up on a transaction
              description: Run `gaswise transactions --state failed`. Its sender's later transactions wait until that nonce is sent again.
