# Scales a VirtualMachinePool on the forecaster in ../kubevirt.yaml. Needs the chart's
# externalMetrics.enabled, and a CPU request in the pool's template that equals its cores.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: pool
spec:
  scaleTargetRef: {apiVersion: pool.kubevirt.io/v1beta1, kind: VirtualMachinePool, name: web}
  minReplicas: 2
  maxReplicas: 50
  metrics:
    # AverageValue gives ceil(peak / 0.7). Value would multiply by the replicas that there are.
    - type: External
      external:
        metric:
          name: vmforecast-total-peak
          selector:
            matchLabels: {forecaster: pool, load: cpu}
        target: {type: AverageValue, averageValue: 700m}
    # For what no forecast sees coming. The higher of the two counts.
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 70}
