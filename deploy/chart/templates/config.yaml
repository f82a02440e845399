{{- if not (kindIs "string" .Values.config) }}
{{- fail "config: give the file as text, with --set-file config=FILE or `config: |`. Helm would reorder a map's classes, and turn masks into numbers" }}
{{- end -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: cachelet
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "cachelet.labels" . | nindent 4 }}
data:
  {{- dict "config.yaml" .Values.config | toYaml | nindent 2 }}
