{{- if not (kindIs "string" .Values.config) }}
{{- fail "config: give the file as text, with --set-file config=FILE or `config: |`. Helm would reorder a map's classes, and turn masks into numbers" }}
{{- else if contains "\x00" .Values.config }}
{{- fail "config: this is not UTF-8 text, which a ConfigMap needs; save the file as UTF-8" }}
{{- end -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: cachelet
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "cachelet.agent.labels" . | nindent 4 }}
data:
  {{- dict "config.yaml" .Values.config | toYaml | nindent 2 }}
