{{- if not .Values.models }}{{ fail "models must name at least one bundle" }}{{ end }}
{{- $gpus := index (.Values.resources.limits | default dict) "nvidia.com/gpu" }}
{{- if and (eq .Values.device "cpu") $gpus }}{{ fail "device is cpu, but resources ask for a GPU; use values-cpu.yaml" }}{{ end }}
{{- $shutdown := .Values.shutdown }}
{{- $options := dict "device" .Values.device "drain-delay-s" 3 "drain-timeout-s" $shutdown.drainSeconds }}
{{- $options = merge $options (omit .Values.options "device" "drain-delay-s" "drain-timeout-s") }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "regard.metadata" . | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  strategy:
    {{- toYaml (ternary (pick .Values.strategy "type") .Values.strategy (eq .Values.strategy.type "Recreate")) | nindent 4 }}
  selector:
    matchLabels:
      {{- include "regard.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "regard.selector" . | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      # A Service called regard would set REGARD_PORT to its own address.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: {{ add $shutdown.preStopSeconds $shutdown.drainSeconds 10 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      {{- $placement := pick .Values "runtimeClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- range $field, $value := set $placement "imagePullSecrets" .Values.image.pullSecrets }}
      {{- if $value }}
      {{ $field }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
      containers:
        - name: regard
          {{- $tag := printf "%s%s" .Chart.AppVersion (ternary "-cpu" "" (eq .Values.device "cpu")) }}
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default $tag }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            {{- range .Values.models }}
            - {{ printf "/models/%s" . | quote }}
            {{- end }}
            {{- range $name, $value := $options }}
            {{- if kindIs "bool" $value }}
            - {{ printf "--%s%s" (ternary "" "no-" $value) $name | quote }}
            {{- else }}
            - {{ printf "--%s=%s" $name (include "regard.option" $value) | quote }}
            {{- end }}
            {{- end }}
          {{- with .Values.apiKey.secretName }}
          env:
            - name: REGARD_API_KEY
              valueFrom:
                secretKeyRef: {name: {{ quote . }}, key: {{ quote $.Values.apiKey.secretKey }}}
          {{- end }}
          ports:
            - {name: http, containerPort: 8000}
          startupProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: {{ div .Values.startupTimeoutSeconds 2 | max 1 }}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          lifecycle:
            preStop:
              exec:
                command: [sleep, {{ quote $shutdown.preStopSeconds }}]
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      {{- with .Values.modelVolume }}
          volumeMounts:
            - {name: models, mountPath: /models, readOnly: true}
      volumes:
        - name: models
          {{- toYaml . | nindent 10 }}
      {{- end }}
