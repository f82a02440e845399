{{- /* After an upgrade with --reuse-values from a release without configCheck, that value is absent. */}}
{{- $check := .Values.configCheck | default dict }}
{{- define "cachelet.configCheck" -}}
name: cachelet-config-check
labels:
  app.kubernetes.io/name: cachelet
  app.kubernetes.io/component: config-check
annotations:
  helm.sh/hook: pre-install,pre-upgrade
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
{{- if and (dig "enabled" true $check) (not .Values.cleanup) }}
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: {{ .Release.Namespace }}
  {{- include "cachelet.configCheck" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "cachelet.configCheck" . | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list]
  - apiGroups: [cachelet.io]
    resources: [resctrlnodes]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "cachelet.configCheck" . | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: cachelet-config-check
subjects:
  - kind: ServiceAccount
    name: cachelet-config-check
    namespace: {{ .Release.Namespace }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  namespace: {{ .Release.Namespace }}
  {{- include "cachelet.configCheck" . | nindent 2 }}
data:
  {{- dict "config.yaml" .Values.config | toYaml | nindent 2 }}
---
apiVersion: batch/v1
kind: Job
metadata:
  namespace: {{ .Release.Namespace }}
  {{- include "cachelet.configCheck" . | nindent 2 }}
    helm.sh/hook-weight: "1"
    helm.sh/hook-output-log-policy: hook-failed
spec:
  # Only the check's own verdict fails the release. A pod that was evicted or killed is tried again.
  backoffLimit: 2
  podFailurePolicy:
    rules:
      - action: FailJob
        onExitCodes: {operator: In, values: [1, 2]}
  ttlSecondsAfterFinished: 3600
  template:
    metadata:
      labels:
        app.kubernetes.io/name: cachelet
        app.kubernetes.io/component: config-check
        runtimeproxy.koordinator.sh/skip-hookserver: "true"
    spec:
      serviceAccountName: cachelet-config-check
      restartPolicy: Never
      enableServiceLinks: false
      {{- with include "cachelet.pullSecrets" . }}
      imagePullSecrets:
        {{- . | nindent 8 }}
      {{- end }}
      {{- range $key := list "nodeSelector" "affinity" }}
      {{- with get $.Values $key }}
      {{ $key }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      # The agent's tolerations would let this pod go to a node that is down, where it would hold up the release.
      tolerations:
        - {key: node-role.kubernetes.io/control-plane, operator: Exists}
        {{- with $check.tolerations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      containers:
        - name: check
          {{- include "cachelet.image" . | nindent 10 }}
          args: [check, --config=config.yaml, --cluster]
          workingDir: /etc/cachelet
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext:
            runAsNonRoot: true
            {{- if not (include "cachelet.onOpenShift" .) }}{{/* OpenShift picks a user, and refuses any other. */}}
            runAsUser: 65534
            {{- end }}
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: config, mountPath: /etc/cachelet, readOnly: true}
      volumes:
        - name: config
          configMap: {name: cachelet-config-check}
{{- end }}
