{{- with .Values.monitoring.podMonitor }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: cachelet
  namespace: {{ $.Release.Namespace }}
  labels:
    {{- merge (dict) .labels (include "cachelet.agent.labels" $ | fromYaml) | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "cachelet.selector" $ | nindent 6 }}
  podMetricsEndpoints:
    - port: http
      interval: {{ .interval | quote }}
      honorLabels: true  # or the agent's own namespace and name would replace those of the pods that it measures
      relabelings:
        # The dashboard and the rules go by these two.
        - {action: replace, targetLabel: job, replacement: cachelet}
        - {action: replace, targetLabel: instance, sourceLabels: [__meta_kubernetes_pod_node_name]}
        - {action: replace, targetLabel: node, sourceLabels: [__meta_kubernetes_pod_node_name]}
        # They are the agent's, and a node's series should outlast an upgrade.
        - {action: labeldrop, regex: pod|container}
{{- end }}
{{- end }}
{{- with .Values.monitoring.rules }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: cachelet
  namespace: {{ $.Release.Namespace }}
  labels:
    {{- merge (dict) .labels (include "cachelet.agent.labels" $ | fromYaml) | toYaml | nindent 4 }}
spec:
  {{- $.Files.Get "monitoring/rules.yaml" | trim | nindent 2 }}
{{- end }}
{{- end }}
{{- with .Values.monitoring.dashboard }}
{{- if .enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: cachelet-dashboard
  namespace: {{ $.Release.Namespace }}
  labels:
    {{- merge (dict) .labels (include "cachelet.agent.labels" $ | fromYaml) | toYaml | nindent 4 }}
  {{- with .annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  cachelet.json: |
    {{- $.Files.Get "monitoring/dashboard.json" | trim | nindent 4 }}
{{- end }}
{{- end }}
