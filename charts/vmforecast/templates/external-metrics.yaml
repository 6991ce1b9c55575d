{{- if .Values.externalMetrics.enabled }}
{{- if .Values.namespaces }}
{{- fail "externalMetrics.enabled serves the whole cluster, so it can't go with namespaces" }}
{{- end }}
{{- $name := include "vmforecast.name" . }}
{{- $tls := include "vmforecast.tls" . | fromYaml }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}-tls
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "vmforecast.labels" . | nindent 4 }}
type: kubernetes.io/tls
data: {{- toYaml $tls | nindent 2 }}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  name: v1beta1.external.metrics.k8s.io
  labels: {{- include "vmforecast.labels" . | nindent 4 }}
spec:
  group: external.metrics.k8s.io
  version: v1beta1
  groupPriorityMinimum: 100
  versionPriority: 100
  service: {name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}, port: 443}
  caBundle: {{ get $tls "ca.crt" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}-front-proxy
  namespace: kube-system
  labels: {{- include "vmforecast.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-external-metrics
  labels: {{- include "vmforecast.labels" . | nindent 4 }}
rules:
  - {apiGroups: [external.metrics.k8s.io], resources: [vmforecast-total-peak], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}-external-metrics
  labels: {{- include "vmforecast.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}-external-metrics}
subjects:
  - {kind: ServiceAccount, name: horizontal-pod-autoscaler, namespace: kube-system}
{{- end }}
