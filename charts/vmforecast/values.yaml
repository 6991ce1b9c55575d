# The image of the operator and of its training Jobs.
image:
  repository: vmforecast
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Each must also exist in every namespace that has a forecaster, for its Jobs.
  pullSecrets: []

prometheus:
  # For forecasters that name none, such as http://prometheus.monitoring.svc:9090.
  url: ""
  # URLs outside the cluster that forecasters may name, with the paths below them.
  allowedUrls: []

# The operator's pod.
resources:
  requests: {cpu: 50m, memory: 64Mi}
  limits: {cpu: "2", memory: 1Gi}
nodeSelector: {}
tolerations: []
priorityClassName: ""
podAnnotations: {}
# A filter such as info, or info,kube=debug.
logLevel: info

# The most values in one forecaster's history: VMs x loads x steps, at 4 bytes each.
maxHistoryValues: 100000000

training:
  # For the Jobs of forecasters that set none.
  resources:
    requests: {cpu: 500m, memory: 256Mi}
    limits: {cpu: "2", memory: 2Gi}

crds:
  # The CRD is upgraded with the chart, and stays when it is uninstalled.
  install: true

rbac:
  # Lets the built-in view, edit and admin roles use forecasters. Whoever can create one can
  # query the Prometheus above.
  aggregateToDefaultRoles: false
