apiVersion: cachelet.io/v1alpha1
kind: AgentConfig

# Nodes only measure, unless they have the label below.
mode: Observe
nodes:
  - selector: {matchLabels: {cachelet: enforce}}
    mode: Enforce

classes:
  batch: {cache: 30%, bandwidth: 30%}

# BestEffort (BE) pods get that class. Other pods get no limit.
qos: {BE: batch}
