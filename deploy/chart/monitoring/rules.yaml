groups:
  - name: cachelet
    rules:
      - alert: CacheletAgentDown
        expr: up{job="cachelet"} == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: New pods on a node run unconfined.
          description: The agent on {{ $labels.instance }} does not answer. Look at its log.

      - alert: CacheletSourceDisconnected
        expr: cachelet_source_connected == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: An agent has lost a source of pods.
          description: The agent on {{ $labels.instance }} has no {{ $labels.source }} link. `cachelet status` says why.

      - alert: CacheletResctrlLost
        # A node that never had it is no news.
        expr: cachelet_resctrl_available == 0 and max_over_time(cachelet_resctrl_available[1d]) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: All pods on a node run unconfined.
          description: resctrl is no longer usable on {{ $labels.instance }}. Run `cachelet doctor` there.

      - alert: CacheletConfigRefused
        expr: cachelet_config_accepted == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: An agent refuses its new config.
          description: The agent on {{ $labels.instance }} keeps its old config. `cachelet status` says why.

      - alert: CacheletConfigsDiffer
        # kubelet brings a new ConfigMap to its node within minutes, so a roll-out does not fire this.
        expr: count by (cluster, job) (group by (cluster, job, hash) (cachelet_config_info)) > 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Nodes run different configs.
          description: "{{ $value }} configs are in force. `kubectl get resctrlnodes` shows which node has which."

      - alert: CacheletMissedDeadlines
        expr: increase(cachelet_hook_missed_deadlines_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Containers started before they were confined.
          description: The agent on {{ $labels.instance }} was too slow. Check that it is not short of CPU.

      - alert: CacheletKernelErrors
        expr: increase(cachelet_resctrl_errors_total[10m]) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The kernel keeps refusing an agent's changes.
          description: Writes to resctrl on {{ $labels.instance }} keep failing. `cachelet status` says which.

      - alert: CacheletRepairsPersist
        # Every exec probe causes a repair of the kind `exec`.
        expr: increase(cachelet_repairs_total{kind!="exec"}[10m]) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Something keeps undoing an agent's work.
          description: The agent on {{ $labels.instance }} keeps repairing ({{ $labels.kind }}). Look for another resctrl tool.

      - alert: CacheletPodsNotApplied
        expr: cachelet_pods{state=~"Degraded|Rejected"} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Pods do not have what they asked for.
          description: "{{ $labels.state }} pods on {{ $labels.instance }}: {{ $value }}. Their events say why."

      - alert: CacheletLimitNotHolding
        expr: cachelet_pod_bandwidth_limit_holding == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A bandwidth limit is set, and does not hold.
          description: The limit on {{ $labels.namespace }}/{{ $labels.pod }} is exceeded. Its events say by how much.

      - alert: CacheletCountersStuck
        expr: cachelet_counters_answering == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A node's counters cannot be read in time.
          description: Reading resctrl on {{ $labels.instance }} hangs. Look at the kernel's log.

      - alert: CacheletSlotsExhausted
        expr: cachelet_slots_free == 0 and cachelet_slots > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: A node has no control group left.
          description: A new kind of request on {{ $labels.instance }} will be Degraded. Have more pods share classes.

      - alert: CacheletPodsUnmonitored
        expr: cachelet_pods_unmonitored > 0 and cachelet_rmids > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: The use of some pods is not known.
          description: "Unmonitored pods on {{ $labels.instance }}: {{ $value }}. `cachelet top` says why."

      - alert: CacheletGuardIneffective
        expr: cachelet_guard_phase{mode="Enforce", phase=~"AtFloors|Holding"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The guard cannot keep a socket's memory traffic down.
          description: The guard on {{ $labels.instance }} is {{ $labels.phase }}. `cachelet status` says why.
