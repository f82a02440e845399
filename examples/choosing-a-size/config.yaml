apiVersion: cachelet.io/v1alpha1
kind: AgentConfig

# For a test node only: the pod on trial may take most of the cache.
exclusive: {max: 12ways}
