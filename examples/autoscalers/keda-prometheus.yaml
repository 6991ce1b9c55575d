# Prometheus must scrape the operator with honorLabels, as the chart's ServiceMonitor does.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: web
spec:
  scaleTargetRef: {name: web}
  minReplicaCount: 2
  maxReplicaCount: 50
  triggers:
    - type: prometheus
      metricType: AverageValue
      metadata:
        serverAddress: http://prometheus.monitoring.svc:9090
        # Each replica of the operator has the gauge.
        query: max(vmforecast_total_peak{namespace="default",forecaster="web",load="cpu"})
        threshold: "0.7"
        # Or else a missing forecast would count as 0.
        ignoreNullValues: "false"
    # For what no forecast sees coming. The higher of the two counts.
    - type: cpu
      metricType: Utilization
      metadata: {value: "70"}
