# Bind this to the people on call. It lets them throttle any pod of the cluster.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: cachelet-throttle
  labels:
    {{- include "cachelet.agent.labels" . | nindent 4 }}
rules:
  - apiGroups: [cachelet.io]
    resources: [cachethrottles]
    verbs: [get, list, watch, create, update, patch, delete]
{{- if .Values.admissionPolicy.enabled }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: cachelet-throttles
  labels:
    {{- include "cachelet.agent.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [cachelet.io]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE, DELETE]
        resources: [cachethrottles]
  variables:
    - name: new
      expression: dyn(object)
    - name: old
      expression: dyn(oldObject)
  validations:
    - messageExpression: '"spec.setBy must be your own name, " + request.userInfo.username + ", or absent"'
      reason: Forbidden
      expression: >-
        request.operation == "DELETE" || request.operation == "UPDATE" && variables.new.spec == variables.old.spec ||
          variables.new.spec.?setBy.orValue(request.userInfo.username) == request.userInfo.username
    # A policy has no clock. But the API server notes when the status was written, and no agent can change that note.
    - message: an agent may delete only a throttle that has expired
      reason: Forbidden
      expression: >-
        request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:cachelet" ||
          has(variables.old.spec.expires) && variables.old.metadata.?managedFields.orValue([]).exists(entry,
            entry.?subresource.orValue("") == "status" && timestamp(entry.time) >= timestamp(variables.old.spec.expires))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: cachelet-throttles
  labels:
    {{- include "cachelet.agent.labels" . | nindent 4 }}
spec:
  policyName: cachelet-throttles
  validationActions: [Deny]
{{- end }}
