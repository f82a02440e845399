# The rights of `kubectl cachelet` for looking. Bind both roles: docs/kubectl.md has the commands.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: cachelet-view
  labels:
    {{- include "cachelet.agent.labels" . | nindent 4 }}
rules:
  - apiGroups: [cachelet.io]
    resources: [resctrlnodes, cachereservations, cachethrottles]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [pods, nodes, namespaces]
    verbs: [get, list]
  # For the selector of a TYPE/NAME.
  - apiGroups: [apps]
    resources: [deployments, replicasets, statefulsets, daemonsets]
    verbs: [get, list]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list]
---
# These are not in the ClusterRole, where they would let a viewer send requests to every pod.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: cachelet-view
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "cachelet.agent.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [pods/proxy]
    verbs: [get]
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    resourceNames: [cachelet-viewer]
    verbs: [create]
---
# Give it no rights: every viewer can get its tokens. An agent shows its status only to their bearers.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: cachelet-viewer
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "cachelet.agent.labels" . | nindent 4 }}
automountServiceAccountToken: false
