# For `promtool test rules`.
rule_files: [../charts/vmforecast/files/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'vmforecast_leader{pod="a"}', values: 1x20 0x300}
      - {series: 'vmforecast_ready{namespace="n",forecaster="down",pod="a"}', values: 0x320}
      - {series: 'vmforecast_ready{namespace="n",forecaster="paused",pod="a"}', values: 0x320}
      - {series: 'vmforecast_condition{namespace="n",forecaster="paused",type="Ready",reason="Suspended"}', values: 0x320}
      - {series: 'vmforecast_ready{namespace="n",forecaster="up",pod="a"}', values: 1x320}
      - {series: 'vmforecast_ready{namespace="n",forecaster="up",pod="starting"}', values: 0x320}
      - {series: 'vmforecast_training_failures{namespace="n",forecaster="up"}', values: 2x20 3x300}
      - {series: 'vmforecast_p90_coverage{namespace="n",forecaster="up",load="cpu"}', values: 0.9x20 0.6x300}
      - {series: 'vmforecast_saturated_share{namespace="n",forecaster="up",load="cpu"}', values: 0.1x20 0.6x300}
      - {series: 'vmforecast_saturated_share{namespace="n",forecaster="up",load="memory"}', values: 1x320}
      - {series: vmforecast_memory_claimed_bytes, values: 50x20 95x300}
      - {series: vmforecast_memory_budget_bytes, values: 100x320}
    promql_expr_test:
      - eval_time: 15m
        expr: count by (alertname, forecaster) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="VmforecastNoForecast",forecaster="down"}', value: 1}
      - eval_time: 5h
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="VmforecastNoLeader"}', value: 1}
          - {labels: '{alertname="VmforecastNoForecast"}', value: 1}
          - {labels: '{alertname="VmforecastTrainingFails"}', value: 1}
          - {labels: '{alertname="VmforecastTooLow"}', value: 1}
          - {labels: '{alertname="VmforecastSaturated"}', value: 1}
          - {labels: '{alertname="VmforecastMemoryNearlyFull"}', value: 1}
