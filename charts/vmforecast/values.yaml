# The image of the operator and of its training Jobs.
image:
  repository: vmforecast
  # The default is the chart's appVersion.
  tag: ""
  # The tag of the CUDA image in the same repository. Without one, all training is on CPUs.
  cudaTag: ""
  pullPolicy: IfNotPresent
  # Each must also exist in every namespace that has a forecaster, for its Jobs.
  pullSecrets: []

prometheus:
  # For forecasters that name none, such as http://prometheus.monitoring.svc:9090.
  url: ""
  # A Secret in the release's namespace, for that URL alone. It may have the keys token, username
  # and password, ca.crt, and tls.crt with tls.key.
  credentialsSecret: ""
  # For that URL alone, such as {X-Scope-OrgID: team-a}.
  headers: {}
  # URLs that forecasters may name, with the paths below them.
  allowedUrls: []
  # Forecasters may also name any Service of the cluster, with headers of their own choosing.
  allowServices: true

# Watches only these namespaces, with Roles in place of ClusterRoles. Empty for all.
namespaces: []

# The operator's pods. Each replica reads Prometheus and serves; one of them writes.
replicas: 1
# The operator refuses forecasters that would take it past its memory limit.
resources:
  requests: {cpu: 50m, memory: 64Mi}
  limits: {cpu: "2", memory: 1Gi}
nodeSelector: {}
tolerations: []
priorityClassName: ""
podAnnotations: {}
# A filter such as info, or info,kube=debug.
logLevel: info

training:
  # For the Jobs of forecasters that set none.
  resources:
    requests: {cpu: 500m, memory: 256Mi}
    limits: {cpu: "2", memory: 2Gi}
  # What a Job on a GPU gets beside that.
  gpu:
    resource: nvidia.com/gpu
    runtimeClassName: ""
    tolerations:
      - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
    # Under accelerator: Auto, a Job that has not started by then gives way to one on the CPU.
    wait: 3m

metrics:
  # Adds vmforecast_vm_peak, which shows VMs' names to whoever can read /metrics.
  perVm: false
  # Forecasters get their VMs' gauges in order of namespace and name, while they fit in this many.
  maxVmSeries: 20000

# Serves vmforecast-total-peak to a plain HPA. A cluster has only one provider of external
# metrics, so leave this off where KEDA or prometheus-adapter is that.
externalMetrics:
  enabled: false

networkPolicy:
  enabled: true
  # The namespaces that may read the gauges and the totals, beside the release's own.
  readerNamespaces: [monitoring, keda]
  # More who may, as NetworkPolicy peers.
  readers: []

# These two need the Prometheus Operator's CRDs.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
alerts:
  enabled: false
  labels: {}

# A ConfigMap for Grafana's sidecar.
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}

crds:
  # The CRD is upgraded with the chart, and stays when it is uninstalled.
  install: true

rbac:
  # Lets the built-in view, edit and admin roles use forecasters. Whoever can create one can
  # query the Prometheus above.
  aggregateToDefaultRoles: false
  # Lets the operator get Secrets by name, for spec.prometheus.credentialsSecret. It can't list them.
  readSecrets: true
