apiVersion: cachelet.io/v1alpha1
kind: AgentConfig

classes:
  service: {cache: 30-100%}
  batch: {cache: 0-30%, bandwidth: 30%}

nodes:
  # AMD limits bytes a second, so it needs to know what 100% is in one L3 domain. Measure yours.
  - selector: {matchLabels: {pool: amd}}
    bandwidthCapacity: 30GB/s
