{{- /* Helm never upgrades a CRD in crds/. One here is upgraded, and the policy keeps an uninstall from deleting every forecaster. */}}
{{- if .Values.crds.install }}
{{- $crd := .Files.Get "files/vmloadforecasters.yaml" | fromYaml }}
{{- $_ := set $crd.metadata "annotations" (dict "helm.sh/resource-policy" "keep") }}
{{ toYaml $crd }}
{{- end }}
