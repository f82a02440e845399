apiVersion: cachelet.io/v1alpha1
kind: AgentConfig

exclusive: {max: 40%}

classes:
  sidecar: {cache: 50%}

namespaces:
  - {match: [shop], exclusive: true}
  # No other namespace may have exclusive ways.
  - {match: ["*"]}
