{{- $classes := list }}
{{- range list .Values.priorityClassName (and .Values.scheduler.enabled .Values.scheduler.priorityClassName) }}
{{- if has . (list "system-node-critical" "system-cluster-critical") }}
{{- $classes = append $classes . }}
{{- end }}
{{- end }}
{{- /* After an upgrade with --reuse-values from a release without resourceQuota, that value is absent. */}}
{{- if and $classes (dig "enabled" true (.Values.resourceQuota | default dict)) -}}
# Clusters such as GKE's admit a pod of these classes only in a namespace with a quota for them. This one sets no limit.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: cachelet-critical-pods
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "cachelet.agent.labels" . | nindent 4 }}
spec:
  scopeSelector:
    matchExpressions:
      - scopeName: PriorityClass
        operator: In
        values: {{ uniq $classes | toJson }}
{{- end }}
