apiVersion: apps/v1
kind: Deployment
metadata: {name: checkout, namespace: shop}
spec:
  selector: {matchLabels: {app: checkout}}
  template:
    metadata:
      labels: {app: checkout}
      annotations:
        cachelet.io/cache: 4Mi
        cachelet.io/exclusive: "true"
        cachelet.io/class.envoy: sidecar
        cachelet.io/class.logs: sidecar
    spec:
      readinessGates:
        - conditionType: cachelet.io/Applied
      initContainers:
        - {name: envoy, image: registry.example/envoy, restartPolicy: Always}
      containers:
        - {name: app, image: registry.example/checkout}
        - {name: logs, image: registry.example/logs}
