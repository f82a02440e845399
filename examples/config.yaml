# yaml-language-server: $schema=../docs/config.schema.json
# One config for a mixed fleet. docs/config.md has its result on every kind of hardware.
apiVersion: cachelet.io/v1alpha1
kind: AgentConfig

classes:
  # Two positions that do not overlap, so batch work cannot evict gold's cache lines.
  gold: {cache: 30-100%}
  batch: {cache: 0-30%, bandwidth: 30%}

# Guaranteed pods are gold, and BestEffort pods batch. Burstable pods stay in the default group.
qos: {LSR: gold, BE: batch}

# A pod that asks for a size, such as 4Mi, gets it inside its class's ways.
sizes: WithinClass

# Pods may take this much of the L3 cache for themselves, all together.
exclusive: {max: 25%}

# What 100% is in each domain, on nodes that limit bandwidth in bytes. Measure yours.
bandwidthCapacity: 20GB/s

namespaces:
  - match: ["ci-*"]
    classes: [batch]
    ceiling: {cache: 0-30%, bandwidth: 50%}
  - match: [databases]
    exclusive: true
  # Everyone else may have any class, but no exclusive ways.
  - match: ["*"]

nodes:
  - selector: {matchLabels: {pool: amd}}
    bandwidthCapacity: 30GB/s
