{{- if .Values.admissionPolicy.enabled -}}
# RBAC cannot tell one agent from another, but a pod's token names its node.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: cachelet-own-node
  labels:
    {{- include "cachelet.agent.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [pods/status, events]
      - apiGroups: [cachelet.io]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [resctrlnodes, resctrlnodes/status]
  matchConditions:
    - name: from-an-agent
      expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:cachelet"
  variables:
    - name: node
      expression: request.userInfo.?extra[?"authentication.kubernetes.io/node-name"][?0].orValue("")
    - name: kind
      expression: request.resource.resource
    - name: new
      expression: dyn(object)
    - name: old
      expression: dyn(oldObject)
  validations:
    - message: an agent needs the token of a pod, which names its node
      reason: Forbidden
      expression: variables.node != ""
    - message: an agent may write only its own node's ResctrlNode
      reason: Forbidden
      expression: variables.kind != "resctrlnodes" || variables.new.metadata.name == variables.node
    - message: an agent may write events only in its own node's name
      reason: Forbidden
      expression: >-
        variables.kind != "events" || [variables.new, variables.old].all(event, event == null ||
          event.?source.?component.orValue("") == "cachelet" && event.?source.?host.orValue("") == variables.node)
    - message: an agent may write only to the pods of its own node
      reason: Forbidden
      expression: variables.kind != "pods" || variables.old.spec.?nodeName.orValue("") == variables.node
    - message: an agent may change nothing of a pod but the condition cachelet.io/Applied
      reason: Forbidden
      expression: >-
        variables.kind != "pods" || [[variables.new, variables.old], [variables.old, variables.new]].all(pair,
          ["metadata", "status"].all(part, pair[0][part].all(key,
            key in ["managedFields", "conditions"] || key in pair[1][part] && pair[0][part][key] == pair[1][part][key]))
          && pair[0].status.?conditions.orValue([]).all(condition,
            condition.type == "cachelet.io/Applied" || condition in pair[1].status.?conditions.orValue([])))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: cachelet-own-node
  labels:
    {{- include "cachelet.agent.labels" . | nindent 4 }}
spec:
  policyName: cachelet-own-node
  validationActions: [Deny]
{{- end }}
