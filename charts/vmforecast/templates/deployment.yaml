{{- $name := include "vmforecast.name" . }}
{{- $image := include "vmforecast.image" . }}
{{- $jobs := dict "image" $image "pullPolicy" .Values.image.pullPolicy "pullSecrets" .Values.image.pullSecrets "resources" .Values.training.resources }}
{{- with .Values.image.cudaTag }}
{{- $_ := set $jobs "gpu" (merge (dict "image" (printf "%s:%s" $.Values.image.repository (include "vmforecast.text" .))) $.Values.training.gpu) }}
{{- end }}
{{- $secrets := dict }}
{{- with .Values.prometheus.credentialsSecret }}{{ $_ := set $secrets "prometheus" . }}{{ end }}
{{- $annotations := deepCopy .Values.podAnnotations }}
{{- if .Values.externalMetrics.enabled }}
{{- $_ := set $secrets "tls" (printf "%s-tls" $name) }}
{{- $_ := set $annotations "checksum/tls" (get (include "vmforecast.tls" . | fromYaml) "tls.crt" | sha256sum) }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "vmforecast.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  # A new pod is ready once it has read the histories, so an upgrade leaves no gap.
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {{- include "vmforecast.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "vmforecast.labels" . | nindent 8 }}
      {{- with $annotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- include "vmforecast.selector" . | nindent 20 }}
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
            - --own-url=http://{{ $name }}.{{ .Release.Namespace }}.svc:8081
            - --lease={{ $name }}
            - {{ printf "--jobs=%s" (toJson $jobs) | quote }}
            {{- range .Values.prometheus.allowedUrls }}
            - {{ printf "--allow-url=%s" . | quote }}
            {{- end }}
            {{- range $header, $value := .Values.prometheus.headers }}
            - {{ printf "--header=%s=%s" $header (include "vmforecast.text" $value) | quote }}
            {{- end }}
            {{- range .Values.namespaces }}
            - --namespace={{ . }}
            {{- end }}
            {{- if .Values.prometheus.allowServices }}
            - --allow-services
            {{- end }}
            {{- if .Values.prometheus.credentialsSecret }}
            - --credentials=/etc/vmforecast/prometheus
            {{- end }}
            {{- if .Values.metrics.perVm }}
            - --vm-series={{ int64 .Values.metrics.maxVmSeries }}
            {{- end }}
            {{- if .Values.externalMetrics.enabled }}
            - --external-metrics=/etc/vmforecast/tls
            {{- end }}
          env:
            - name: VMFORECAST_MEMORY
              valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: "1"}}
            - {name: RUST_LOG, value: {{ .Values.logLevel | quote }}}
            {{- with .Values.prometheus.url }}
            - {name: VMFORECAST_PROMETHEUS_URL, value: {{ . | quote }}}
            {{- end }}
          ports:
            - {name: http, containerPort: 8080}
            - {name: jobs, containerPort: 8081}
            {{- if .Values.externalMetrics.enabled }}
            - {name: https, containerPort: 8443}
            {{- end }}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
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
      {{- with $secrets }}
          volumeMounts:
            {{- range $volume, $_ := . }}
            - {name: {{ $volume }}, mountPath: /etc/vmforecast/{{ $volume }}, readOnly: true}
            {{- end }}
      volumes:
        {{- range $volume, $secret := . }}
        - {name: {{ $volume }}, secret: {secretName: {{ $secret | quote }}}}
        {{- end }}
      {{- end }}
