# Rendered from deploy/chart by hack/render-manifests. Edit the chart.
---
# Source: cachelet/templates/quota.yaml
# Clusters such as GKE's admit a pod of these classes only in a namespace with a quota for them. This one sets no limit.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: cachelet-critical-pods
  namespace: cachelet-system
  labels:
    app.kubernetes.io/name: cachelet
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
spec:
  scopeSelector:
    matchExpressions:
      - scopeName: PriorityClass
        operator: In
        values: ["system-node-critical"]
---
# Source: cachelet/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: cachelet
  namespace: cachelet-system
  labels:
    app.kubernetes.io/name: cachelet
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
---
# Source: cachelet/templates/view-rbac.yaml
# Give it no rights: every viewer can get its tokens. An agent shows its status only to their bearers.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: cachelet-viewer
  namespace: cachelet-system
  labels:
    app.kubernetes.io/name: cachelet
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
automountServiceAccountToken: false
---
# Source: cachelet/templates/config.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: cachelet
  namespace: cachelet-system
  labels:
    app.kubernetes.io/name: cachelet
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
data:
  config.yaml: |
    apiVersion: cachelet.io/v1alpha1
    kind: AgentConfig
---
# Source: cachelet/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: cachelet
  labels:
    app.kubernetes.io/name: cachelet
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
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
# Source: cachelet/templates/throttle.yaml
# Bind this to the people on call. It lets them throttle any pod of the cluster.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: cachelet-throttle
  labels:
    app.kubernetes.io/name: cachelet
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [cachelet.io]
    resources: [cachethrottles]
    verbs: [get, list, watch, create, update, patch, delete]
---
# Source: cachelet/templates/view-rbac.yaml
# The rights of `kubectl cachelet` for looking. Bind both roles: docs/kubectl.md has the commands.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: cachelet-view
  labels:
    app.kubernetes.io/name: cachelet
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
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
# Source: cachelet/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: cachelet
  labels:
    app.kubernetes.io/name: cachelet
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: cachelet
subjects:
  - kind: ServiceAccount
    name: cachelet
    namespace: cachelet-system
---
# Source: cachelet/templates/view-rbac.yaml
# These are not in the ClusterRole, where they would let a viewer send requests to every pod.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: cachelet-view
  namespace: cachelet-system
  labels:
    app.kubernetes.io/name: cachelet
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [""]
    resources: [pods/proxy]
    verbs: [get]
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    resourceNames: [cachelet-viewer]
    verbs: [create]
---
# Source: cachelet/templates/daemonset.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: cachelet
  namespace: cachelet-system
  labels:
    app.kubernetes.io/name: cachelet
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: cachelet
      app.kubernetes.io/component: agent
  minReadySeconds: 0
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 0  # never two agents on a node
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        app.kubernetes.io/name: cachelet
        app.kubernetes.io/component: agent
        app.kubernetes.io/version: "0.1.0"
        runtimeproxy.koordinator.sh/skip-hookserver: "true"
    spec:
      serviceAccountName: cachelet
      hostPID: true  # resctrl takes the host's thread ids
      hostNetwork: true  # the kernel sends exec events only there, and pods' links end there
      dnsPolicy: Default
      enableServiceLinks: false
      terminationGracePeriodSeconds: 10
      priorityClassName: system-node-critical
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      initContainers:
        - name: mount
          image: "localhost/cachelet:0.1.0"
          imagePullPolicy: IfNotPresent
          command: [python, -m, cachelet.kube.host_mount, ""]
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
            limits:
              memory: 256Mi
            requests:
              cpu: 20m
              memory: 128Mi
      containers:
        - name: agent
          image: "localhost/cachelet:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - run
            - --config=/etc/cachelet/config.yaml
            - --resctrl-root=/host/sys/fs/resctrl
            - --cgroup-root=/host/sys/fs/cgroup
            - --nri-socket=/run/nri/nri.sock
            - --metrics-address=[$(NODE_IP)]:9464
            - --log-level=info
            - --log-format=plain
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: NODE_IP
              valueFrom: {fieldRef: {fieldPath: status.hostIP}}
            - name: CACHELET_VIEWER_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
          ports:
            - {name: http, containerPort: 9464}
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
            limits:
              memory: 256Mi
            requests:
              cpu: 20m
              memory: 128Mi
          terminationMessagePolicy: FallbackToLogsOnError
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
            # The folder, because the runtime makes a new socket each time it starts.
            - {name: nri, mountPath: /run/nri, readOnly: true}
            # At the host's path, by which the runtime names a pod's network namespace. AppArmor denies the way through /proc.
            - {name: netns, mountPath: "/var/run/netns", readOnly: true, mountPropagation: HostToContainer}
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
        - name: nri
          hostPath: {path: "/var/run/nri", type: DirectoryOrCreate}
        - name: netns
          hostPath: {path: "/var/run/netns", type: DirectoryOrCreate}
---
# Source: cachelet/templates/admission.yaml
# RBAC cannot tell one agent from another, but a pod's token names its node.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: cachelet-own-node
  labels:
    app.kubernetes.io/name: cachelet
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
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
      expression: request.userInfo.username == "system:serviceaccount:cachelet-system:cachelet"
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
# Source: cachelet/templates/throttle.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: cachelet-throttles
  labels:
    app.kubernetes.io/name: cachelet
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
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
        request.userInfo.username != "system:serviceaccount:cachelet-system:cachelet" ||
          has(variables.old.spec.expires) && variables.old.metadata.?managedFields.orValue([]).exists(entry,
            entry.?subresource.orValue("") == "status" && timestamp(entry.time) >= timestamp(variables.old.spec.expires))
---
# Source: cachelet/templates/admission.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: cachelet-own-node
  labels:
    app.kubernetes.io/name: cachelet
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: cachelet-own-node
  validationActions: [Deny]
---
# Source: cachelet/templates/throttle.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: cachelet-throttles
  labels:
    app.kubernetes.io/name: cachelet
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: cachelet-throttles
  validationActions: [Deny]
