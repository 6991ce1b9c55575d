apiVersion: v1
kind: Service
metadata: {{- include "vmforecast.metadata" . | nindent 2 }}
spec:
  selector: {{- include "vmforecast.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 8080, targetPort: http}
    - {name: jobs, port: 8081, targetPort: jobs}
    {{- if .Values.externalMetrics.enabled }}
    - {name: https, port: 443, targetPort: https}
    {{- end }}
{{- if gt (int .Values.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "vmforecast.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "vmforecast.selector" . | nindent 6 }}
{{- end }}
