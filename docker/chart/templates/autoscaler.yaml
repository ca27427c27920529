{{- with .Values.autoscaling }}
{{- if .enabled }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "regard.metadata" $ | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "regard.name" $ }}}
  minReplicas: {{ .minReplicas }}
  maxReplicas: {{ .maxReplicas }}
  metrics:
    {{- if eq .metric "queueDepth" }}
    - type: Pods
      pods:
        metric: {name: regard_queue_depth}
        target: {type: AverageValue, averageValue: {{ quote .targetQueueDepth }}}
    {{- else if eq .metric "cpu" }}
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ .targetCpuPercent }}}
    {{- else }}
    {{- fail "autoscaling.metric must be queueDepth or cpu" }}
    {{- end }}
{{- end }}
{{- end }}
