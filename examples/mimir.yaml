# A tenant of Mimir, behind a token and a private CA:
#
#   kubectl create secret generic mimir --from-file=token --from-file=ca.crt
#   kubectl label secret mimir vmforecast.io/credentials=true
apiVersion: vmforecast.io/v1alpha1
kind: VmLoadForecaster
metadata:
  name: tenant
spec:
  prometheus:
    url: https://mimir-gateway.mimir.svc/prometheus
    credentialsSecret: mimir
    headers: {X-Scope-OrgID: team-a}
  targets:
    exporter: WindowsExporter
    nameLabels: [cluster]
