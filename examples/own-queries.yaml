# Any PromQL can be a load, if it gives one series for each VM.
apiVersion: vmforecast.io/v1alpha1
kind: VmLoadForecaster
metadata:
  name: api
spec:
  prometheus:
    url: http://prometheus.monitoring.svc:9090
    scrapeInterval: 30s
  targets:
    vmLabel: vm
  loads:
    - name: cores
      query: sum by (vm) (rate(process_cpu_seconds_total{job="api"}[5m]))
    - name: requests
      query: sum by (vm) (rate(http_requests_total{job="api"}[5m]))
  horizon: 2h
  leadTime: 30m
  quantile: 0.95
  training:
    interval: 12h
    resources:
      requests: {cpu: "1", memory: 512Mi}
      limits: {cpu: "4", memory: 2Gi}
