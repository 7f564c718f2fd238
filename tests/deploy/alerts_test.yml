# promtool test rules tests/deploy/alerts_test.yml
rule_files: [../../deploy/prometheus/rules.yml, ../../deploy/prometheus/alerts.yml]
evaluation_interval: 1m
group_eval_order: [verifyop, verifyop-alerts]

tests:
  - name: a first and only run, long after the server started, is counted once
    interval: 1m
    input_series:
      - series: verifyop_start_time_seconds{boot="a"}
        values: 0x80
      # Scrapes fail for a while in the middle.
      - series: verifyop_verifications_total{boot="a", purpose="test", verdict="MISMATCH", device="S24", dialect="onnx", op="Conv"}
        values: _x40 3x10 stale _x9 3x19
      - series: verifyop_verifications_total{boot="a", purpose="test", verdict="MATCH", device="S24", dialect="onnx", op="Conv"}
        values: _x40 1x40
      - series: verifyop_verifications_total{boot="a", purpose="test", verdict="NOT_JUDGED", device="S24", dialect="onnx", op="Conv"}
        values: _x40 7x40
    alert_rule_test:
      - {eval_time: 39m, alertname: VerifyopNewMismatch}
      - eval_time: 41m
        alertname: VerifyopNewMismatch
        exp_alerts:
          - exp_labels: {severity: warning, device: S24, dialect: onnx, op: Conv}
            exp_annotations: {summary: S24 got onnx Conv wrong in 3 of the last 15 minutes' checks.}
      - {eval_time: 65m, alertname: VerifyopNewMismatch}
    promql_expr_test:
      - expr: sum(verifyop:mismatch_ratio:1h)
        eval_time: 70m
        exp_samples: [{labels: "{}", value: 0.75}]

  - name: the alert links to the stored cases
    interval: 1m
    input_series:
      - {series: 'verifyop_start_time_seconds{boot="a"}', values: 0x5}
      - {series: 'verifyop_store_info{enabled="false", url="http://other/failures"}', values: 1x5}
      - {series: 'verifyop_store_info{enabled="true", url="https://lab/failures"}', values: 1x5}
      - series: verifyop_verifications_total{boot="a", purpose="test", verdict="MISMATCH", device="S24+ & 5G", dialect="onnx", op="Conv"}
        values: _ 1x4
    alert_rule_test:
      - eval_time: 3m
        alertname: VerifyopNewMismatch
        exp_alerts:
          - exp_labels: {severity: warning, device: S24+ & 5G, dialect: onnx, op: Conv}
            exp_annotations:
              summary: >-
                S24+ & 5G got onnx Conv wrong in 1 of the last 15 minutes' checks. Cases:
                https://lab/failures?purpose=test&verdict=MISMATCH&device=S24%2B+%26+5G&dialect=onnx&op=Conv

  - name: sweeps, replays, demos and old mismatches fire no alert
    interval: 1m
    input_series:
      - series: verifyop_start_time_seconds{boot="a"}
        values: 0x5
      - series: verifyop_verifications_total{boot="a", purpose="sweep", verdict="MISMATCH"}
        values: 1+1x5
      - series: verifyop_verifications_total{boot="a", purpose="replay", verdict="MISMATCH"}
        values: 1+1x5
      - series: verifyop_verifications_total{boot="a", purpose="demo", verdict="MISMATCH"}
        values: 1+1x5
      - series: verifyop_reference_disagreements_total{boot="a", purpose="sweep", engine="cpu"}
        values: 1+1x5
      - series: verifyop_start_time_seconds{boot="old"}
        values: -86400x5
      - series: verifyop_verifications_total{boot="old", purpose="test", verdict="MISMATCH"}
        values: 9x5
    alert_rule_test:
      - {eval_time: 5m, alertname: VerifyopNewMismatch}
      - {eval_time: 5m, alertname: VerifyopReferencesDisagree}

  - name: every verdict that fails a test counts, and an unlabelled device is named as such
    interval: 1m
    input_series:
      - series: verifyop_start_time_seconds{boot="a"}
        values: 0x5
      - series: verifyop_verifications_total{boot="a", purpose="test", verdict="IMPRECISE", device="S24"}
        values: 2x5
      - series: verifyop_verifications_total{boot="a", purpose="test", verdict="INCONCLUSIVE", device="S24"}
        values: 1x5
      - series: verifyop_verifications_total{boot="a", purpose="test", verdict="MATCH", device="S24"}
        values: 3x5
      - series: verifyop_verifications_total{boot="a", purpose="test", verdict="MISMATCH", dialect="onnx", op="Conv"}
        values: 1x5
    alert_rule_test:
      - eval_time: 3m
        alertname: VerifyopNewMismatch
        exp_alerts:
          - exp_labels: {severity: warning, dialect: onnx, op: Conv}
            exp_annotations:
              summary: An unlabelled device got onnx Conv wrong in 1 of the last 15 minutes' checks.
    promql_expr_test:
      - expr: sum(verifyop:device_failure_ratio:1h{device="S24"})
        eval_time: 3m
        exp_samples: [{labels: "{}", value: 0.5}]

  - name: a rig goes silent while another keeps running
    interval: 1m
    input_series:
      - series: verifyop_start_time_seconds{boot="a"}
        values: 0x1600
      - series: verifyop_verifications_total{boot="a", purpose="test", verdict="MATCH", device="S24"}
        values: 5x1600
      - series: verifyop_verifications_total{boot="a", purpose="test", verdict="MATCH", device="M4"}
        values: 5x1400 6x199
    alert_rule_test:
      - {eval_time: 25h, alertname: VerifyopRigSilent}
      - eval_time: 26h30m
        alertname: VerifyopRigSilent
        exp_alerts:
          - exp_labels: {severity: warning, device: S24}
            exp_annotations: {summary: S24 has sent no test for 26 hours.}

  - name: the references disagree
    interval: 1m
    input_series:
      - series: verifyop_start_time_seconds{boot="a"}
        values: 0x5
      - series: verifyop_reference_disagreements_total{boot="a", purpose="test", engine="gpu", dialect="onnx", op="Conv"}
        values: _x2 1x3
    alert_rule_test:
      - eval_time: 3m
        alertname: VerifyopReferencesDisagree
        exp_alerts:
          - exp_labels: {severity: warning, engine: gpu, dialect: onnx, op: Conv}
            exp_annotations: {summary: The gpu reference for onnx Conv departed from the float64 definition.}

  - name: a GPU is lost, or gone after a restart; a host without a GPU fires no alert
    interval: 1m
    input_series:
      - {series: 'verifyop_gpu_lost{instance="failed"}', values: 0 0 1 1}
      - {series: 'verifyop_gpu_up{instance="failed"}', values: 1 1 0 0}
      - {series: 'verifyop_gpu_up{instance="restarted"}', values: 1 1 0 0}
      - {series: 'verifyop_gpu_up{instance="cpu"}', values: 0 0 0 0}
    alert_rule_test:
      - {eval_time: 1m, alertname: VerifyopGpuLost}
      - eval_time: 3m
        alertname: VerifyopGpuLost
        exp_alerts:
          - exp_labels: {severity: critical, instance: failed}
            exp_annotations: {summary: "failed has lost its GPU, and checks on the CPU alone."}
          - exp_labels: {severity: critical, instance: restarted}
            exp_annotations: {summary: "restarted has lost its GPU, and checks on the CPU alone."}

  - name: sustained overload, and a server that is down
    interval: 1m
    input_series:
      - {series: 'verifyop_start_time_seconds{boot="a"}', values: 0x12}
      - {series: 'verifyop_calls_total{boot="a", code="OK"}', values: 80+80x12}
      - {series: 'verifyop_calls_total{boot="a", code="UNAVAILABLE"}', values: 20+20x12}
      - {series: 'up{job="verifyop", instance="b"}', values: 1 1 0x10}
    alert_rule_test:
      - {eval_time: 3m, alertname: VerifyopOverloaded}
      - eval_time: 10m
        alertname: VerifyopOverloaded
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: 20% of calls are rejected because the server is busy.}
      - {eval_time: 3m, alertname: VerifyopDown}
      - eval_time: 10m
        alertname: VerifyopDown
        exp_alerts:
          - exp_labels: {severity: critical, job: verifyop, instance: b}
            exp_annotations: {summary: b does not answer.}
