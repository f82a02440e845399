{{- define "cachelet.scheduler.subjects" -}}
subjects:
  - kind: ServiceAccount
    name: cachelet-scheduler
    namespace: {{ .Release.Namespace }}
{{- end }}

{{- if and .Values.scheduler.enabled (not .Values.cleanup) }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "cachelet.scheduler.metadata" . | nindent 2 }}
  namespace: {{ .Release.Namespace }}
---
# What the extender needs beyond the rights of a kube-scheduler.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "cachelet.scheduler.metadata" . | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch]  # an annotation, to have a Pending pod tried again
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch]  # annotations, to keep autoscalers from removing a node that holds a reservation
  - apiGroups: [cachelet.io]
    resources: [resctrlnodes]
    verbs: [list, watch]
  - apiGroups: [cachelet.io]
    resources: [cachereservations]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [cachelet.io]
    resources: [cachereservations/status]
    verbs: [update]
  - apiGroups: [longhorn.io]
    resources: [volumes, replicas, nodes, sharemanagers]
    verbs: [list, watch]
{{- range $suffix, $role := dict "" "cachelet-scheduler" "-kube" "system:kube-scheduler" "-volumes" "system:volume-scheduler" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: cachelet-scheduler{{ $suffix }}
  labels:
    {{- include "cachelet.scheduler.selector" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $role | quote }}}
{{ include "cachelet.scheduler.subjects" $ }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "cachelet.scheduler.metadata" . | nindent 2 }}
  namespace: {{ .Release.Namespace }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [cachelet-scheduler]
    verbs: [get, list, watch, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "cachelet.scheduler.metadata" . | nindent 2 }}
  namespace: {{ .Release.Namespace }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: cachelet-scheduler}
{{ include "cachelet.scheduler.subjects" . }}
---
# kube-scheduler reads from there how to authenticate the callers of its own port.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: cachelet-scheduler-authentication
  namespace: kube-system
  labels:
    {{- include "cachelet.scheduler.selector" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
{{ include "cachelet.scheduler.subjects" . }}
{{- end }}
