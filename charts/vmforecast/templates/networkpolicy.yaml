{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "vmforecast.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "vmforecast.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 8081}]
      from:
        - namespaceSelector: {}
          podSelector:
            matchLabels: {app.kubernetes.io/managed-by: vmforecast, app.kubernetes.io/component: training}
    - ports: [{port: 8080}]
      from:
        - namespaceSelector:
            matchExpressions:
              - key: kubernetes.io/metadata.name
                operator: In
                values: {{ append .Values.networkPolicy.readerNamespaces .Release.Namespace | uniq | toJson }}
        {{- with .Values.networkPolicy.readers }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    {{- if .Values.externalMetrics.enabled }}
    # No selector matches the API server. Only its certificate gets past the handshake.
    - ports: [{port: 8443}]
    {{- end }}
{{- end }}
