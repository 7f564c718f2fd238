groups:
  - name: verifyop-alerts
    rules:
      - alert: VerifyopNewMismatch
        expr: |
          sum by (device, os_version, runtime, runtime_version, backend, dialect, op) (
            sum_over_time(verifyop:verifications:new{purpose="test", verdict="MISMATCH"}[15m]))
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ or $labels.device "An unlabelled device" }} got {{ $labels.dialect }} {{ $labels.op }} wrong
            in {{ $value }} of the last 15 minutes' checks.
            {{- with query "verifyop_store_info{enabled='true'}" }} Cases:
            {{ . | first | label "url" }}?purpose=test&verdict=MISMATCH
            {{- range $name, $value := $labels }}&{{ $name }}={{ urlquery $value }}{{ end }}{{ end }}

      # 26 hours, so that a nightly rig may run late.
      - alert: VerifyopRigSilent
        expr: |
          count by (device) (last_over_time(verifyop:verifications:new{purpose="test"}[7d]))
          unless count by (device) (last_over_time(verifyop:verifications:new{purpose="test"}[26h]))
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ or $labels.device "An unlabelled device" }} has sent no test for 26 hours.

      - alert: VerifyopReferencesDisagree
        expr: |
          sum by (engine, dialect, op) (
            sum_over_time(verifyop:reference_disagreements:new{purpose="test"}[15m]))
        labels: {severity: warning}
        annotations:
          summary: >-
            The {{ $labels.engine }} reference for {{ $labels.dialect }} {{ $labels.op }}
            departed from the float64 definition.

      # The second operand covers a server that restarted and found no GPU.
      - alert: VerifyopGpuLost
        expr: verifyop_gpu_lost == 1 or (verifyop_gpu_up == 0 and max_over_time(verifyop_gpu_up[1d]) == 1)
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has lost its GPU, and checks on the CPU alone."

      - alert: VerifyopOverloaded
        expr: |
          sum(sum_over_time(verifyop:calls:new{code="UNAVAILABLE"}[5m]))
          / sum(sum_over_time(verifyop:calls:new[5m])) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls are rejected because the server is busy."

      - alert: VerifyopDown
        expr: up{job="verifyop"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer."
