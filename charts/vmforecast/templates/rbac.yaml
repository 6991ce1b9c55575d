{{- $name := include "vmforecast.name" . }}
{{- $subjects := list (dict "kind" "ServiceAccount" "name" $name "namespace" .Release.Namespace) | toJson }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "vmforecast.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}-leader
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "vmforecast.labels" . | nindent 4 }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ $name }}], verbs: [get, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}-leader
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "vmforecast.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-leader}
subjects: {{ $subjects }}
{{- /* The empty namespace stands for the whole cluster. */}}
{{- range $namespace := .Values.namespaces | default (list "") }}
{{- $kind := ternary "ClusterRole" "Role" (empty $namespace) }}
{{- $metadata := dict "name" $name "labels" (include "vmforecast.labels" $ | fromYaml) }}
{{- if $namespace }}{{ $_ := set $metadata "namespace" $namespace }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules:
  - {apiGroups: [vmforecast.io], resources: [vmloadforecasters], verbs: [get, list, watch]}
  - {apiGroups: [vmforecast.io], resources: [vmloadforecasters/status], verbs: [patch]}
  - {apiGroups: [batch], resources: [jobs], verbs: [get, list, watch, create, delete]}
  # To say why a Job failed, and to tell which Job is calling.
  - {apiGroups: [""], resources: [pods], verbs: [get, list]}
  # Models. None is ever changed in place.
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, create, delete]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
  {{- if $.Values.prometheus.allowServices }}
  # To see that a Service which a forecaster names does not lead out of the cluster.
  - {apiGroups: [""], resources: [services], verbs: [get]}
  {{- end }}
  {{- if $.Values.rbac.readSecrets }}
  - {apiGroups: [""], resources: [secrets], verbs: [get]}
  {{- end }}
  {{- if not $namespace }}
  # To check the Jobs' tokens.
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  {{- end }}
  {{- if $.Values.externalMetrics.enabled }}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}}
subjects: {{ $subjects }}
{{- range $role, $verbs := dict "view" "get, list, watch" "edit" "get, list, watch, create, update, patch, delete" }}
{{- $own := merge (dict "name" (printf "%s-%s" $name $role)) (deepCopy $metadata) }}
{{- if $.Values.rbac.aggregateToDefaultRoles }}{{ $_ := set $own.labels (printf "rbac.authorization.k8s.io/aggregate-to-%s" $role) "true" }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $own | nindent 2 }}
rules:
  - {apiGroups: [vmforecast.io], resources: [vmloadforecasters], verbs: [{{ $verbs }}]}
{{- end }}
{{- end }}
