apiVersion: cachelet.io/v1alpha1
kind: AgentConfig

classes:
  service: {cache: 100%}
  batch: {cache: 30%}

# Guaranteed (LSR) and Burstable (LS) pods are services, and BestEffort (BE) pods are batch work.
qos: {LSR: service, LS: service, BE: batch}

guard:
  mode: Observe # Delete this line once its reports look right.
  capacity: 200GB/s # Put in what `cachelet verify` measures on your nodes.
  throttle:
    - {class: batch, floor: 10%} # The cap never goes below the floor.
  protect: [service] # The guard acts only on sockets where this class has traffic.

# This entry is only for the rehearsal. Its capacity is so small that one process exceeds it.
nodes:
  - selector: {matchLabels: {pool: laptop}}
    guard:
      capacity: 400MB/s
      throttle:
        - {class: batch, floor: 10%}
      protect: [service]
