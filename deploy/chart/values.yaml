image:
  # No image is published: build the Containerfile, and push it where your nodes can pull from.
  repository: localhost/cachelet
  tag: ""  # by default the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: []

# The agent's config, as text: --set-file config=config.yaml. Agents reload it without a restart.
config: |
  apiVersion: cachelet.io/v1alpha1
  kind: AgentConfig

# Before an install or an upgrade, a Job checks the config against the cluster's ResctrlNodes.
configCheck:
  enabled: true
  tolerations: []  # needed only if every node has a taint of yours

mount:
  # Mount resctrl on nodes that have not. Turn it off where the host does, which spares a privileged init container.
  enabled: true
  options: ""  # such as cdp,mba_MBps. A mount that exists keeps its options

# Folders on the host.
nriFolder: /var/run/nri  # empty: do without NRI
netnsFolder: /var/run/netns  # where the runtime keeps pods' network namespaces, for network limits
proxyFolder: ""  # /etc/runtime/hookserver.d to register with Koordinator's runtime proxy

# Gives the agent SYS_ADMIN, so that it can limit a pod's network from inside its namespace. Network limits need that
# where the CNI forwards packets in eBPF, as Cilium does.
enterPodNetworks: false

# For probes and metrics, on the node's address.
port: 9464

logLevel: info
logFormat: plain
extraArgs: []
extraEnv: []

# Limits each agent to writing its own node's objects.
admissionPolicy:
  enabled: true

# Replace each agent by `cachelet cleanup`, as the step before uninstalling.
cleanup: false

# A quota without limits for the critical priority classes in use. GKE makes no such pod without one.
resourceQuota:
  enabled: true

priorityClassName: system-node-critical
maxUnavailable: 10%
minReadySeconds: 0
# No CPU limit: a throttled agent would keep containers waiting at their start.
resources:
  requests: {cpu: 20m, memory: 128Mi}
  limits: {memory: 256Mi}
nodeSelector:
  kubernetes.io/os: linux
tolerations:
  - operator: Exists
affinity: {}
podLabels: {}
podAnnotations: {}

monitoring:
  # These two need the Prometheus Operator. Give them the labels that your Prometheus selects by.
  podMonitor:
    enabled: false
    interval: 30s
    labels: {}
  rules:
    enabled: false
    labels: {}
  # A ConfigMap for Grafana's sidecar.
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}
    annotations: {}

# A second, stock kube-scheduler with `cachelet scheduler` beside it. A pod uses it with `schedulerName: cachelet`.
scheduler:
  enabled: false
  name: cachelet
  kubeSchedulerImage: ""  # by default the upstream image of the cluster's version
  replicas: 1  # one is active, and the others stand by
  # The extender's config, as text: --set-file scheduler.config=profiles.yaml
  config: |
    apiVersion: cachelet.io/v1alpha1
    kind: SchedulerConfig
  secretName: ""  # a Secret to mount at /etc/cachelet-secret, such as Portworx's token
  port: 9465  # for probes and metrics, on the pod's address
  priorityClassName: system-cluster-critical
  resources:
    kubeScheduler:
      requests: {cpu: 100m, memory: 128Mi}
    extender:
      requests: {cpu: 100m, memory: 192Mi}
  nodeSelector:
    kubernetes.io/os: linux
  tolerations: []
  affinity: {}
