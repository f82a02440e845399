apiVersion: cachelet.io/v1alpha1
kind: AgentConfig
exclusive:
  max: 50% # of each L3 domain
