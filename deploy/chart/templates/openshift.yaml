{{- if include "cachelet.onOpenShift" . -}}
# No other built-in SCC allows the host's namespaces together with added capabilities.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: cachelet-scc
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "cachelet.agent.labels" . | nindent 4 }}
rules:
  - apiGroups: [security.openshift.io]
    resources: [securitycontextconstraints]
    resourceNames: [privileged]
    verbs: [use]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: cachelet-scc
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "cachelet.agent.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: cachelet-scc}
subjects:
  - kind: ServiceAccount
    name: cachelet
    namespace: {{ .Release.Namespace }}
{{- end }}
