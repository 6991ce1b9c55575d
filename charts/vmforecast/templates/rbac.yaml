{{- $name := include "vmforecast.name" . }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "vmforecast.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "vmforecast.labels" . | nindent 4 }}
rules:
  - {apiGroups: [vmforecast.io], resources: [vmloadforecasters], verbs: [get, list, watch]}
  - {apiGroups: [vmforecast.io], resources: [vmloadforecasters/status], verbs: [patch]}
  - {apiGroups: [batch], resources: [jobs], verbs: [get, list, watch, create, delete]}
  # To say why a Job failed, and to tell which Job is calling.
  - {apiGroups: [""], resources: [pods], verbs: [get, list]}
  # Models. None is ever changed in place.
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, create, delete]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
  # To check the tokens that the endpoints are called with.
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels: {{- include "vmforecast.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
{{- range $role, $verbs := dict "view" "get, list, watch" "edit" "get, list, watch, create, update, patch, delete" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-{{ $role }}
  labels: {{- include "vmforecast.labels" $ | nindent 4 }}
    {{- if $.Values.rbac.aggregateToDefaultRoles }}
    rbac.authorization.k8s.io/aggregate-to-{{ $role }}: "true"
    {{- end }}
rules:
  - {apiGroups: [vmforecast.io], resources: [vmloadforecasters], verbs: [{{ $verbs }}]}
{{- end }}
