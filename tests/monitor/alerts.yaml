# Unit tests of the alert rules, for `promtool test rules`. The node `a` is in trouble, and `b` only looks as if.
rule_files: [../../deploy/chart/monitoring/rules.yaml]
tests:
  - name: an agent is down, and another only restarted
    interval: 1m
    input_series:
      - {series: 'up{job="cachelet", instance="a"}', values: 1 0x20}
      - {series: 'up{job="cachelet", instance="b"}', values: 1x8 0x5 1x5}
      - {series: 'up{job="other", instance="b"}', values: 0x20}
    alert_rule_test:
      - alertname: CacheletAgentDown
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, job: cachelet, instance: a}
            exp_annotations:
              summary: New pods on a node run unconfined.
              description: The agent on a does not answer. Look at its log.

  - name: the runtime is gone, or only restarts
    interval: 1m
    input_series:
      - {series: 'cachelet_source_connected{instance="a", source="nri"}', values: 1 0x20}
      - {series: 'cachelet_source_connected{instance="b", source="nri"}', values: 1x9 0x3 1x5}
    alert_rule_test:
      - alertname: CacheletSourceDisconnected
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, source: nri}
            exp_annotations:
              summary: An agent has lost a source of pods.
              description: The agent on a has no nri link. `cachelet status` says why.

  - name: resctrl is unmounted, or was never there
    interval: 1m
    input_series:
      - {series: 'cachelet_resctrl_available{instance="a"}', values: 1x9 0x20}
      - {series: 'cachelet_resctrl_available{instance="b"}', values: 0x30}
    alert_rule_test:
      - alertname: CacheletResctrlLost
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: All pods on a node run unconfined.
              description: resctrl is no longer usable on a. Run `cachelet doctor` there.

  - name: a bad config stays, or is mended
    interval: 1m
    input_series:
      - {series: 'cachelet_config_accepted{instance="a"}', values: 1 0x20}
      - {series: 'cachelet_config_accepted{instance="b"}', values: 0x7 1x9}
    alert_rule_test:
      - alertname: CacheletConfigRefused
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: An agent refuses its new config.
              description: The agent on a keeps its old config. `cachelet status` says why.

  - name: a node stays on an old config, or a roll-out ends, or two clusters differ
    interval: 1m
    input_series:
      - {series: 'cachelet_config_info{cluster="stuck", instance="a", hash="new"}', values: 1x40}
      - {series: 'cachelet_config_info{cluster="stuck", instance="b", hash="new"}', values: 1x40}
      - {series: 'cachelet_config_info{cluster="stuck", instance="c", hash="old"}', values: 1x40}
      - {series: 'cachelet_config_info{cluster="done", instance="d", hash="other"}', values: 1x40}
      - {series: 'cachelet_config_info{cluster="done", instance="e", hash="old"}', values: 1x20 stale}
      - {series: 'cachelet_config_info{cluster="done", instance="e", hash="other"}', values: _x21 1x19}
    alert_rule_test:
      - alertname: CacheletConfigsDiffer
        eval_time: 20m
      - alertname: CacheletConfigsDiffer
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, cluster: stuck}
            exp_annotations:
              summary: Nodes run different configs.
              description: 2 configs are in force. `kubectl get resctrlnodes` shows which node has which.

  - name: one deadline is missed, or the agent restarts with old misses
    interval: 1m
    input_series:
      - {series: 'cachelet_hook_missed_deadlines_total{instance="a"}', values: 0x9 1x20}
      - {series: 'cachelet_hook_missed_deadlines_total{instance="b"}', values: 7x9 0x20}
    alert_rule_test:
      - alertname: CacheletMissedDeadlines
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: Containers started before they were confined.
              description: The agent on a was too slow. Check that it is not short of CPU.

  - name: errors go on, or come in one burst
    interval: 1m
    input_series:
      - {series: 'cachelet_resctrl_errors_total{instance="a"}', values: 0+1x40}
      - {series: 'cachelet_resctrl_errors_total{instance="b"}', values: 0x30 50x10}
    alert_rule_test:
      - alertname: CacheletKernelErrors
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: The kernel keeps refusing an agent's changes.
              description: Writes to resctrl on a keep failing. `cachelet status` says which.

  - name: another tool fights back, or probes run
    interval: 1m
    input_series:
      - {series: 'cachelet_repairs_total{instance="a", kind="schemata"}', values: 0+1x40}
      - {series: 'cachelet_repairs_total{instance="b", kind="exec"}', values: 0+60x40}
    alert_rule_test:
      - alertname: CacheletRepairsPersist
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, kind: schemata}
            exp_annotations:
              summary: Something keeps undoing an agent's work.
              description: The agent on a keeps repairing (schemata). Look for another resctrl tool.

  - name: pods stay Degraded, or ask for nothing
    interval: 1m
    input_series:
      - {series: 'cachelet_pods{instance="a", state="Degraded"}', values: 2x30}
      - {series: 'cachelet_pods{instance="b", state="Rejected"}', values: 0x30}
      - {series: 'cachelet_pods{instance="b", state="Unmanaged"}', values: 9x30}
    alert_rule_test:
      - alertname: CacheletPodsNotApplied
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, state: Degraded}
            exp_annotations:
              summary: Pods do not have what they asked for.
              description: "Degraded pods on a: 2. Their events say why."

  - name: a limit does not hold, or holds again
    interval: 1m
    input_series:
      - {series: 'cachelet_pod_bandwidth_limit_holding{instance="a", namespace="ci", pod="hog"}', values: 1 0x20}
      - {series: 'cachelet_pod_bandwidth_limit_holding{instance="b", namespace="ci", pod="web"}', values: 0x7 1x9}
    alert_rule_test:
      - alertname: CacheletLimitNotHolding
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, namespace: ci, pod: hog}
            exp_annotations:
              summary: A bandwidth limit is set, and does not hold.
              description: The limit on ci/hog is exceeded. Its events say by how much.

  - name: the counters hang, or were slow once
    interval: 1m
    input_series:
      - {series: 'cachelet_counters_answering{instance="a"}', values: 0x20}
      - {series: 'cachelet_counters_answering{instance="b"}', values: 1x11 0 1}
    alert_rule_test:
      - alertname: CacheletCountersStuck
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: A node's counters cannot be read in time.
              description: Reading resctrl on a hangs. Look at the kernel's log.

  - name: the slots are used up, or the node has none
    interval: 1m
    input_series:
      - {series: 'cachelet_slots_free{instance="a"}', values: 0x70}
      - {series: 'cachelet_slots{instance="a"}', values: 7x70}
      - {series: 'cachelet_slots_free{instance="b"}', values: 0x70}
      - {series: 'cachelet_slots{instance="b"}', values: 0x70}
    alert_rule_test:
      - alertname: CacheletSlotsExhausted
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: info, instance: a}
            exp_annotations:
              summary: A node has no control group left.
              description: A new kind of request on a will be Degraded. Have more pods share classes.

  - name: the RMIDs are used up, or the node has none
    interval: 1m
    input_series:
      - {series: 'cachelet_pods_unmonitored{instance="a"}', values: 3x70}
      - {series: 'cachelet_rmids{instance="a"}', values: 176x70}
      - {series: 'cachelet_pods_unmonitored{instance="b"}', values: 90x70}
      - {series: 'cachelet_rmids{instance="b"}', values: 0x70}
    alert_rule_test:
      - alertname: CacheletPodsUnmonitored
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: info, instance: a}
            exp_annotations:
              summary: The use of some pods is not known.
              description: "Unmonitored pods on a: 3. `cachelet top` says why."

  - name: the guard is at its floors, or only throttles
    interval: 1m
    input_series:
      - {series: 'cachelet_guard_phase{instance="a", mode="Enforce", phase="AtFloors"}', values: 1x20}
      - {series: 'cachelet_guard_phase{instance="b", mode="Enforce", phase="AtFloors"}', values: 0x20}
      - {series: 'cachelet_guard_phase{instance="b", mode="Enforce", phase="Throttling"}', values: 1x20}
    alert_rule_test:
      - alertname: CacheletGuardIneffective
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, mode: Enforce, phase: AtFloors}
            exp_annotations:
              summary: The guard cannot keep a socket's memory traffic down.
              description: The guard on a is AtFloors. `cachelet status` says why.
