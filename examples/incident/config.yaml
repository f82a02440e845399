apiVersion: cachelet.io/v1alpha1
kind: AgentConfig

# No pod of the namespace `jobs` gets more than this, whatever it asks for.
namespaces:
  - match: [jobs]
    ceiling: {cache: 30%, bandwidth: 40%}
