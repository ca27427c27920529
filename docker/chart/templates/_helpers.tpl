{{- define "regard.name" -}}
{{- ternary .Release.Name (printf "%s-regard" .Release.Name) (contains "regard" .Release.Name) | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "regard.selector" -}}
app.kubernetes.io/name: regard
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "regard.metadata" -}}
name: {{ include "regard.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "regard.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{/* Helm reads every number as a float, and would print a large one as 1e+06. */}}
{{- define "regard.option" -}}
{{- if kindIs "slice" . }}{{ join "," . }}{{ else if kindIs "string" . }}{{ . }}{{ else }}{{ toJson . }}{{ end -}}
{{- end -}}
