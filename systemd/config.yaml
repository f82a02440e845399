# Install as /etc/cachelet/config.yaml. Every other key is optional.
apiVersion: cachelet.io/v1alpha1
kind: AgentConfig
