# Without a forecast the URL answers 503. KEDA takes that as an error, and does not scale down.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: web
spec:
  scaleTargetRef: {name: web}
  minReplicaCount: 2
  maxReplicaCount: 50
  triggers:
    - type: metrics-api
      metricType: AverageValue
      metadata:
        url: http://vmforecast.vmforecast.svc:8080/v1/namespaces/default/forecasters/web/total
        valueLocation: total.cpu.peak
        targetValue: "0.7"
    # For what no forecast sees coming. The higher of the two counts.
    - type: cpu
      metricType: Utilization
      metadata: {value: "70"}
