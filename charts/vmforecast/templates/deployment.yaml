{{- $name := include "vmforecast.name" . }}
{{- $image := include "vmforecast.image" . }}
{{- $jobs := dict "image" $image "pullPolicy" .Values.image.pullPolicy "pullSecrets" .Values.image.pullSecrets "resources" .Values.training.resources }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "vmforecast.metadata" . | nindent 2 }}
spec:
  # There is no leader election, so two operators must never run at once.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "vmforecast.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "vmforecast.labels" . | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.tolerations }}
      tolerations: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ . | quote }}
      {{- end }}
      containers:
        - name: operator
          image: {{ $image | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - operator
            - --own-url=http://{{ $name }}.{{ .Release.Namespace }}.svc:8080
            - --max-history-values={{ int64 .Values.maxHistoryValues }}
            - {{ printf "--jobs=%s" (toJson $jobs) | quote }}
            {{- range .Values.prometheus.allowedUrls }}
            - {{ printf "--allow-url=%s" . | quote }}
            {{- end }}
          env:
            - {name: RUST_LOG, value: {{ .Values.logLevel | quote }}}
            {{- with .Values.prometheus.url }}
            - {name: VMFORECAST_PROMETHEUS_URL, value: {{ . | quote }}}
            {{- end }}
          ports:
            - {name: http, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 3
            failureThreshold: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{- toYaml .Values.resources | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
