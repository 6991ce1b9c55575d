# The VMs of the VirtualMachinePool "web", whose template gives them the label pool: web.
apiVersion: vmforecast.io/v1alpha1
kind: VmLoadForecaster
metadata:
  name: pool
spec:
  targets:
    exporter: KubeVirt
    matchLabels: {namespace: default, kubernetes_vmi_label_pool: web}
  loads: [{name: cpu}]
  leadTime: 10m
