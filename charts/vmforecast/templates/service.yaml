apiVersion: v1
kind: Service
metadata: {{- include "vmforecast.metadata" . | nindent 2 }}
spec:
  selector: {{- include "vmforecast.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 8080, targetPort: http}
