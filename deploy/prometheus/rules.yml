# Test traffic is bursty, so a series often first appears with its final value, and rate() sees no
# change in it. These rules record each counter's increase since the last evaluation instead:
# sum_over_time() of a `:new` series is the exact count over any window.
groups:
  - name: verifyop
    rules:
      # One snapshot for the next rule to read twice. The `boot` label differs for each
      # server process, so no counter ever resets.
      - record: verifyop:counter:total
        expr: |
          label_replace(
            {__name__=~"verifyop_(verifications|findings|reference_disagreements|gpu_results|calls)_total|verifyop_allowance_used_ratio_(sum|count|bucket)|verifyop_start_time_seconds", le=~"|0.5"},
            "counter", "$1", "__name__", "verifyop_(.*)")

      # A series with no earlier sample counts in full, unless its server started over 30 minutes
      # ago and was not scraped in that time, since the count may then be stale.
      - record: verifyop:counter:new
        expr: |
          (
              verifyop:counter:total - last_over_time(verifyop:counter:total[30m] offset 1ms)
            or
              verifyop:counter:total and on (boot) (
                  time() - verifyop_start_time_seconds < 30 * 60
                or
                  last_over_time(verifyop:counter:total{counter="start_time_seconds"}[30m] offset 1ms)
              )
          ) > 0

      - record: verifyop:verifications:new
        expr: |
          sum without (boot, counter, instance) (verifyop:counter:new{counter="verifications_total"})
      - record: verifyop:findings:new
        expr: |
          sum without (boot, counter, instance) (verifyop:counter:new{counter="findings_total"})
      - record: verifyop:reference_disagreements:new
        expr: |
          sum without (boot, counter, instance) (
            verifyop:counter:new{counter="reference_disagreements_total"})
      - record: verifyop:gpu_results:new
        expr: sum by (status) (verifyop:counter:new{counter="gpu_results_total"})
      - record: verifyop:calls:new
        expr: sum by (code) (verifyop:counter:new{counter="calls_total"})
      - record: verifyop:allowance_used_sum:new
        expr: |
          sum without (boot, counter, instance) (
            verifyop:counter:new{counter="allowance_used_ratio_sum"})
      - record: verifyop:allowance_used_count:new
        expr: |
          sum without (boot, counter, instance) (
            verifyop:counter:new{counter="allowance_used_ratio_count"})
      - record: verifyop:allowance_under_half:new
        expr: |
          sum without (boot, counter, instance, le) (
            verifyop:counter:new{counter="allowance_used_ratio_bucket"})

      # The minimum of this series over a window is the time at which a finding first occurred.
      - record: verifyop:findings:timestamp
        expr: 0 * verifyop:findings:new + time()

      - record: verifyop:judged:sum1h
        expr: |
          sum by (purpose, device, runtime, runtime_version, backend, dialect, op) (
            sum_over_time(verifyop:verifications:new{verdict!="NOT_JUDGED"}[1h]))
      - record: verifyop:mismatches:sum1h
        expr: |
          sum by (purpose, device, runtime, runtime_version, backend, dialect, op) (
            sum_over_time(verifyop:verifications:new{verdict="MISMATCH"}[1h]))
          or 0 * verifyop:judged:sum1h
      - record: verifyop:mismatch_ratio:1h
        expr: verifyop:mismatches:sum1h / verifyop:judged:sum1h
      - record: verifyop:device_mismatch_ratio:1h
        expr: |
          sum by (purpose, device) (verifyop:mismatches:sum1h)
          / sum by (purpose, device) (verifyop:judged:sum1h)
      - record: verifyop:device_failure_ratio:1h
        expr: |
          (
              sum by (purpose, device) (
                sum_over_time(verifyop:verifications:new{verdict!~"MATCH|NOT_JUDGED"}[1h]))
            or
              0 * sum by (purpose, device) (verifyop:judged:sum1h)
          ) / sum by (purpose, device) (verifyop:judged:sum1h)
