# Needs the chart's externalMetrics.enabled. While there is no forecast, an HPA does not scale down.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: web
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  minReplicas: 2
  maxReplicas: 50
  metrics:
    # AverageValue gives ceil(peak / 0.7). Value would multiply by the replicas that there are.
    - type: External
      external:
        metric:
          name: vmforecast-total-peak
          selector:
            matchLabels: {forecaster: web, load: cpu}
        target: {type: AverageValue, averageValue: 700m}
    # For what no forecast sees coming. The higher of the two counts.
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 70}
