apiVersion: v2
name: vmforecast
description: An operator that forecasts the loads of virtual machines from Prometheus
type: application
version: 0.1.0
appVersion: 0.1.0
# Training Jobs use a pod failure policy, and their tokens name their pod.
kubeVersion: ">=1.31.0-0"
keywords: [forecasting, autoscaling, prometheus, virtual-machines]
