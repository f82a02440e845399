apiVersion: cachelet.io/v1alpha1
kind: AgentConfig

# This holds for each L3 domain. It is twice a pod's size, so that one pod does not make its node look full.
exclusive: {max: 50%}

namespaces:
  - {match: [net], exclusive: true}
  - {match: ["*"]}
