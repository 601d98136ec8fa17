# docs/monitoring.md lists these alerts, and alerts.test.yml tests each.
groups:
  - name: gaswise
    rules:
      - alert: GaswiseDown
        expr: up{job="gaswise"} == 0 or absent(up{job="gaswise"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A gaswise process cannot be scraped
          description: Check that it runs, and that Prometheus sends its token.

      - alert: GaswisePartFailing
        expr: gaswise_troubled_parts{condition="failing"} > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A process cannot reach its node or broker
          description: Its /readyz and its log name the cause, and `gaswise doctor` the cure.

      - alert: GaswisePartDegraded
        expr: gaswise_troubled_parts{condition="degraded"} > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: A process is doing only part of its job
          description: Its /readyz and its log name the cause, such as an explorer that is down.

      - alert: GaswiseAdviceStale
        expr: max by (chain) (gaswise_advice_stale) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Advice is stale
          description: No block is reaching the gateway, so clients wait until their deadlines. Check the node, the listener and the advisor.

      - alert: GaswiseHeadLag
        expr: max by (chain) (gaswise_head_lag_blocks) > 10 or max by (chain) (gaswise_advisor_lag_blocks) > 10
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The listener or the advisor is behind the chain
          description: Raise --rpc-rate or the daily budget, or give the process more CPU.

      - alert: GaswiseAdviceSlow
        expr: histogram_quantile(0.95, sum by (chain, le) (rate(gaswise_advice_latency_seconds_bucket[10m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Advice comes over a second after its block
          description: Check the broker, the load on the advisor's machine, and that the machines' clocks agree.

      - alert: GaswiseNodeErrors
        expr: |
          sum by (chain) (rate(gaswise_node_calls_total{outcome="error"}[10m]))
          / sum by (chain) (rate(gaswise_node_calls_total[10m])) > 0.2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over a fifth of the calls to the node fail
          description: Run `gaswise doctor`, and give a spare node as a second --rpc-url.

      - alert: GaswiseWaitingLoses
        expr: max by (chain) (gaswise_realised_saving_ratio{patience="medium"}) < 0
        for: 6h
        labels: {severity: warning}
        annotations:
          summary: Following any policy has cost more than submitting at once
          description: Fees have kept rising, or this chain does not reward waiting. Backtest its recent blocks.

      - alert: GaswiseConsumerLag
        expr: max by (stage) (gaswise_consumer_lag_records{stage!="auditor"}) > 1000
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A stage is behind its topics
          description: Its log says whether it is retrying or only slow.

      - alert: GaswiseAuditsStuck
        expr: |
          max(gaswise_consumer_lag_records{stage="auditor"}) > 0
          and sum(increase(gaswise_records_total{stage="auditor"}[1h])) == 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Jobs are waiting, and no audit has ended for an hour
          description: Read the auditors' logs.

      - alert: GaswiseAuditBacklog
        expr: sum by (chain) (gaswise_resolver_waiting{work="jobs"}) > 500
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Contracts come faster than they are audited
          description: Add auditors and raise --audit-window, or narrow the input with --watch.

      - alert: GaswiseAuditsFailing
        expr: |
          sum(increase(gaswise_audits_total{outcome="failed"}[1h])) > 5
          and sum(increase(gaswise_audits_total{outcome="failed"}[1h]))
            > sum(increase(gaswise_audits_total{outcome!="failed"}[1h]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Most audits fail
          description: Compilers may be out of reach, or --audit-memory-mb too low. The reports give the reasons.

      - alert: GaswiseModelsFailing
        expr: sum(increase(gaswise_model_failures_total[1h])) > 10
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The model stages keep failing
          description: Audits go on with rules alone. Run `gaswise doctor`, and read `models.failures` in a report.

      - alert: GaswiseDeadLetters
        expr: sum by (stage) (increase(gaswise_dead_letters_total[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: A stage has refused records
          description: "`gaswise dead-letters` lists them with their causes."

      - alert: GaswiseRecordsLost
        expr: sum by (stage) (increase(gaswise_overtaken_records_total[1h])) > 0
        labels: {severity: critical}
        annotations:
          summary: Retention deleted records before a stage had read them
          description: The stage was down, or behind, for longer than its topic keeps records.

      - alert: GaswiseBlocksSetAside
        expr: max by (chain) (gaswise_set_aside_blocks) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The node keeps failing to serve some blocks
          description: Their contracts are late, and not lost. The listener's /readyz names the blocks and the node's answer.

      - alert: GaswiseBlocksGivenUp
        expr: max by (chain) (gaswise_given_up_blocks) > 0
        labels: {severity: warning}
        annotations:
          summary: Some blocks were never searched for deployments
          description: The listener's /readyz names them. Give it a node that has them and run `gaswise rescan`, or accept the loss with `gaswise rescan --dismiss`.

      - alert: GaswiseSecondListener
        expr: sum by (chain) (increase(gaswise_foreign_headers_total[5m])) > 0
        labels: {severity: critical}
        annotations:
          summary: Two listeners publish one chain on the same topics
          description: Stop one. Blocks arrive twice and out of order, and the node is asked twice.

      - alert: GaswiseWorkShed
        expr: |
          sum by (chain) (increase(gaswise_skipped_blocks_total[1h])) > 0
          or sum by (chain) (increase(gaswise_shed_lookups_total[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: Blocks or source look-ups were passed over
          description: Some contracts will not be audited. The log says which bound was reached.

      - alert: GaswiseTransactionLate
        expr: |
          max by (chain) (gaswise_relay_overdue_transactions) > 0
          or max by (chain) (delta(gaswise_relay_late_transactions[15m])) > 0
        labels: {severity: critical}
        annotations:
          summary: A transaction has missed its deadline
          description: Run `gaswise transactions`. Its reason says what keeps it from a block; if nothing does, its tip is too low.

      - alert: GaswiseTransactionStranded
        expr: max by (chain) (gaswise_relay_stranded_transactions) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A transaction cannot be included
          description: Run `gaswise transactions`. Sign it again with higher fees, or send the nonce that it waits for.

      - alert: GaswiseTransactionFailed
        expr: max by (chain) (delta(gaswise_relay_transactions{state="failed"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: The relay gave up on a transaction
          description: Run `gaswise transactions --state failed`. Its sender's later transactions wait until that nonce is sent again.
