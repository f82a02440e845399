apiVersion: v1
kind: ServiceAccount
metadata:
  name: cachelet
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "cachelet.agent.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: cachelet
  labels:
    {{- include "cachelet.agent.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [pods, nodes]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [cachelet.io]
    resources: [resctrlnodes]
    verbs: [create, patch]
  - apiGroups: [cachelet.io]
    resources: [resctrlnodes/status]
    verbs: [patch]
  - apiGroups: [cachelet.io]
    resources: [cachereservations]
    verbs: [list, watch]
  - apiGroups: [cachelet.io]
    resources: [cachethrottles]
    verbs: [list, watch, delete]
  - apiGroups: [cachelet.io]
    resources: [cachethrottles/status]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: cachelet
  labels:
    {{- include "cachelet.agent.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: cachelet
subjects:
  - kind: ServiceAccount
    name: cachelet
    namespace: {{ .Release.Namespace }}
