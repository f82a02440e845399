{{- define "cachelet.scheduler.selector" -}}
app.kubernetes.io/name: cachelet
app.kubernetes.io/component: scheduler
{{- end }}

{{- define "cachelet.scheduler.metadata" -}}
name: cachelet-scheduler
labels:
  {{- include "cachelet.scheduler.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{- define "cachelet.scheduler.kubeConfig" -}}
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
leaderElection:
  leaderElect: true
  resourceNamespace: {{ .Release.Namespace }}
  resourceName: cachelet-scheduler
percentageOfNodesToScore: 100  # or the extender would see only a sample
profiles:
  - schedulerName: {{ .Values.scheduler.name | quote }}
extenders:
  - urlPrefix: http://127.0.0.1:8888
    filterVerb: filter
    prioritizeVerb: prioritize
    bindVerb: bind
    preemptVerb: preempt
    weight: 5
    nodeCacheCapable: true
    ignorable: false  # or a pod that the extender refuses at bind would be bound anyway
    httpTimeout: 30s
{{- end }}

{{- define "cachelet.scheduler.confinement" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{- if and .Values.scheduler.enabled (not .Values.cleanup) }}
{{- $scheduler := .Values.scheduler }}
{{- $config := dict "kube-scheduler.yaml" (include "cachelet.scheduler.kubeConfig" .) "config.yaml" $scheduler.config }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "cachelet.scheduler.metadata" . | nindent 2 }}
  namespace: {{ .Release.Namespace }}
data:
  {{- toYaml $config | nindent 2 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "cachelet.scheduler.metadata" . | nindent 2 }}
  namespace: {{ .Release.Namespace }}
spec:
  replicas: {{ $scheduler.replicas }}
  selector:
    matchLabels:
      {{- include "cachelet.scheduler.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "cachelet.scheduler.selector" . | nindent 8 }}
      annotations:
        checksum/config: {{ toYaml $config | sha256sum }}  # both read their config only at the start
    spec:
      serviceAccountName: cachelet-scheduler
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        {{- if not (include "cachelet.onOpenShift" .) }}{{/* OpenShift picks a user, and refuses any other. */}}
        runAsUser: 65534
        runAsGroup: 65534
        {{- end }}
        seccompProfile: {type: RuntimeDefault}
      {{- with $scheduler.priorityClassName }}
      priorityClassName: {{ . }}
      {{- end }}
      {{- with include "cachelet.pullSecrets" . }}
      imagePullSecrets:
        {{- . | nindent 8 }}
      {{- end }}
      {{- range $key := list "nodeSelector" "tolerations" "affinity" }}
      {{- with get $scheduler $key }}
      {{ $key }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      containers:
        - name: extender
          {{- include "cachelet.image" . | nindent 10 }}
          args:
            - scheduler
            - --config=/etc/cachelet/config.yaml
            - --listen=127.0.0.1:8888
            - --metrics-address=:{{ $scheduler.port }}
            - --scheduler-name={{ $scheduler.name }}
            - --lease={{ .Release.Namespace }}/cachelet-scheduler
            - --log-level={{ .Values.logLevel }}
            - --log-format={{ .Values.logFormat }}
          ports:
            - {name: http, containerPort: {{ $scheduler.port }}}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 10
          resources:
            {{- toYaml $scheduler.resources.extender | nindent 12 }}
          {{- include "cachelet.scheduler.confinement" . | nindent 10 }}
          volumeMounts:
            - {name: config, mountPath: /etc/cachelet, readOnly: true}
            {{- if $scheduler.secretName }}
            - {name: secret, mountPath: /etc/cachelet-secret, readOnly: true}
            {{- end }}
        - name: kube-scheduler
          image: {{ $scheduler.kubeSchedulerImage | default (include "cachelet.defaultKubeSchedulerImage" .) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [kube-scheduler, --config=/etc/cachelet/kube-scheduler.yaml]
          ports:
            - {name: https, containerPort: 10259}
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            initialDelaySeconds: 10
            periodSeconds: 20
            timeoutSeconds: 10
          resources:
            {{- toYaml $scheduler.resources.kubeScheduler | nindent 12 }}
          {{- include "cachelet.scheduler.confinement" . | nindent 10 }}
          volumeMounts:
            - {name: config, mountPath: /etc/cachelet, readOnly: true}
      volumes:
        - name: config
          configMap: {name: cachelet-scheduler}
        {{- with $scheduler.secretName }}
        - name: secret
          secret: {secretName: {{ . | quote }}}
        {{- end }}
{{- if .Values.monitoring.podMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "cachelet.scheduler.metadata" . | nindent 2 }}
    {{- with .Values.monitoring.podMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  namespace: {{ .Release.Namespace }}
spec:
  selector:
    matchLabels:
      {{- include "cachelet.scheduler.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - {port: http, interval: {{ .Values.monitoring.podMonitor.interval }}}
{{- end }}
{{- end }}
