apiVersion: vmforecast.io/v1alpha1
kind: VmLoadForecaster
metadata:
  name: web
spec:
  targets:
    exporter: NodeExporter
    matchLabels: {job: web}
  delta: 0.1
  windowSize: 8
