{{- define "cachelet.onTheNode" -}}
securityContext:
  runAsUser: 0  # only root may move other users' threads
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
    add:
      - DAC_OVERRIDE  # resctrl's folders have no write bit
      - NET_ADMIN  # exec events, and pods' links
      - SYS_PTRACE  # to find a pod's network namespace by its processes, when no runtime has named it
      {{- if .Values.enterPodNetworks }}
      - SYS_ADMIN  # to list tcx programs, and to enter a pod's network namespace
      {{- end }}
  seccompProfile: {type: RuntimeDefault}
  seLinuxOptions: {type: spc_t}
volumeMounts:
  # The parent, because /sys/fs/resctrl does not exist on every node, and may be mounted later. It is below /host
  # because the runtimes' AppArmor profile denies writes in /sys/fs.
  - {name: sys-fs, mountPath: /host/sys/fs, mountPropagation: HostToContainer}
  - {name: cgroup, mountPath: /host/sys/fs/cgroup, readOnly: true, recursiveReadOnly: IfPossible}
  - {name: state, mountPath: /run/cachelet}
  - {name: last-config, mountPath: /var/lib/cachelet}
  - {name: config, mountPath: /etc/cachelet, readOnly: true}
  {{- if .Values.nriFolder }}
  # The folder, because the runtime makes a new socket each time it starts.
  - {name: nri, mountPath: /run/nri, readOnly: true}
  {{- end }}
  {{- with .Values.netnsFolder }}
  # At the host's path, by which the runtime names a pod's network namespace. AppArmor denies the way through /proc.
  - {name: netns, mountPath: {{ . | quote }}, readOnly: true, mountPropagation: HostToContainer}
  {{- end }}
  {{- if .Values.proxyFolder }}
  - {name: proxy, mountPath: /etc/runtime/hookserver.d}
  {{- end }}
{{- end -}}

apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: cachelet
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "cachelet.agent.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "cachelet.selector" . | nindent 6 }}
  minReadySeconds: {{ .Values.minReadySeconds }}
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 0  # never two agents on a node
      maxUnavailable: {{ .Values.maxUnavailable }}
  template:
    metadata:
      labels:
        {{- include "cachelet.agent.labels" . | nindent 8 }}
        runtimeproxy.koordinator.sh/skip-hookserver: "true"
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: cachelet
      hostPID: true  # resctrl takes the host's thread ids
      hostNetwork: true  # the kernel sends exec events only there, and pods' links end there
      dnsPolicy: Default
      enableServiceLinks: false
      terminationGracePeriodSeconds: 10
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ . }}
      {{- end }}
      {{- with include "cachelet.pullSecrets" . }}
      imagePullSecrets:
        {{- . | nindent 8 }}
      {{- end }}
      {{- range $key := list "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $key }}
      {{ $key }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      {{- if .Values.cleanup }}
      initContainers:
        - name: cleanup
          {{- include "cachelet.image" . | nindent 10 }}
          args:
            - cleanup
            - --resctrl-root=/host/sys/fs/resctrl
          {{- include "cachelet.onTheNode" . | nindent 10 }}
      containers:
        - name: done
          {{- include "cachelet.image" . | nindent 10 }}
          command: [python, -c, "import signal; signal.pause()"]
          securityContext:
            runAsUser: 65534
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
      {{- else }}
      {{- if .Values.mount.enabled }}
      initContainers:
        - name: mount
          {{- include "cachelet.image" . | nindent 10 }}
          command: [python, -m, cachelet.kube.host_mount, {{ .Values.mount.options | quote }}]
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [SYS_ADMIN, SYS_CHROOT, SYS_PTRACE]  # to enter the host's mount namespace, and to mount
            appArmorProfile: {type: Unconfined}
            seccompProfile: {type: RuntimeDefault}
            seLinuxOptions: {type: spc_t}
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
      {{- end }}
      containers:
        - name: agent
          {{- include "cachelet.image" . | nindent 10 }}
          args:
            - run
            - --config=/etc/cachelet/config.yaml
            - --resctrl-root=/host/sys/fs/resctrl
            - --cgroup-root=/host/sys/fs/cgroup
            - --nri-socket={{ if .Values.nriFolder }}/run/nri/nri.sock{{ end }}
            {{- if .Values.proxyFolder }}
            - --register-proxy=/etc/runtime/hookserver.d
            {{- end }}
            - --metrics-address=[$(NODE_IP)]:{{ .Values.port }}
            - --log-level={{ .Values.logLevel }}
            - --log-format={{ .Values.logFormat }}
            {{- range .Values.extraArgs }}
            - {{ . | quote }}
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: NODE_IP
              valueFrom: {fieldRef: {fieldPath: status.hostIP}}
            - name: CACHELET_VIEWER_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: http, containerPort: {{ .Values.port }}}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          {{- include "cachelet.onTheNode" . | nindent 10 }}
      {{- end }}
      volumes:
        - name: sys-fs
          hostPath: {path: /sys/fs, type: Directory}
        - name: cgroup
          hostPath: {path: /sys/fs/cgroup, type: Directory}
        # The socket, the lock that keeps a second agent out, and the default group's original schemata.
        - name: state
          hostPath: {path: /run/cachelet, type: DirectoryOrCreate}
        # The last accepted config, which must outlast a reboot.
        - name: last-config
          hostPath: {path: /var/lib/cachelet, type: DirectoryOrCreate}
        - name: config
          configMap: {name: cachelet}
        {{- with .Values.nriFolder }}
        - name: nri
          hostPath: {path: {{ . | quote }}, type: DirectoryOrCreate}
        {{- end }}
        {{- with .Values.netnsFolder }}
        - name: netns
          hostPath: {path: {{ . | quote }}, type: DirectoryOrCreate}
        {{- end }}
        {{- with .Values.proxyFolder }}
        - name: proxy
          hostPath: {path: {{ . | quote }}, type: DirectoryOrCreate}
        {{- end }}
