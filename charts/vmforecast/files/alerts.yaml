groups:
  - name: vmforecast
    rules:
      - alert: VmforecastNoLeader
        expr: absent(vmforecast_leader == 1)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No vmforecast operator is leading, so status and training have stopped.
      - alert: VmforecastNoForecast
        expr: |
          max by (namespace, forecaster) (vmforecast_ready) == 0
          unless on (namespace, forecaster) vmforecast_condition{reason="Suspended"}
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.forecaster }} has no forecast; its Ready condition says why."
      - alert: VmforecastTrainingFails
        expr: max by (namespace, forecaster) (vmforecast_training_failures) >= 3
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Training of {{ $labels.namespace }}/{{ $labels.forecaster }} keeps failing; its Training condition says why."
      - alert: VmforecastTooLow
        expr: min by (namespace, forecaster, load) (vmforecast_p90_coverage) < 0.7
        for: 3h
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.load }} of {{ $labels.namespace }}/{{ $labels.forecaster }} is often above its forecast's p90."
      - alert: VmforecastSaturated
        expr: max by (namespace, forecaster, load) (vmforecast_saturated_share{load="cpu"}) > 0.5
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "Most VMs of {{ $labels.namespace }}/{{ $labels.forecaster }} are at full CPU, so demand is higher than forecast."
      - alert: VmforecastMemoryNearlyFull
        expr: max(vmforecast_memory_claimed_bytes / vmforecast_memory_budget_bytes) > 0.9
        for: 15m
        labels: {severity: info}
        annotations:
          summary: The vmforecast operator will soon refuse new forecasters; raise its memory limit.
