# `cachelet scheduler --config`. Pods get the built-in default profile, unless they are annotated with
# cachelet.io/scheduling-profile: packed
apiVersion: cachelet.io/v1alpha1
kind: SchedulerConfig
plugins:
  - type: cache-capacity
  - type: reservations
  - type: shared-group
  - type: pack-ways
  - type: storage
profiles:
  - name: packed
    plugins:
      - pluginRef: cache-capacity
      - {pluginRef: storage, weight: 4}
      - pluginRef: reservations
      - pluginRef: shared-group
      - {pluginRef: pack-ways, weight: 3}
