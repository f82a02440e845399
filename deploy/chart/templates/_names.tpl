{{/* Names do not vary with the release: a node can have only one agent, so a second install should collide. */}}
{{- define "cachelet.selector" -}}
app.kubernetes.io/name: cachelet
app.kubernetes.io/component: agent
{{- end }}

{{/* A parent chart from `helm create cachelet` defines "cachelet.labels", which would replace one of ours. */}}
{{- define "cachelet.agent.labels" -}}
{{ include "cachelet.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{- define "cachelet.image" -}}
image: {{ printf "%s:%s" .Values.image.repository (toString (.Values.image.tag | default .Chart.AppVersion)) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}
