apiVersion: apps/v1
kind: Deployment
metadata: {name: router, namespace: net}
spec:
  replicas: 2
  selector: {matchLabels: {app: router}}
  template:
    metadata:
      labels: {app: router}
      annotations:
        cachelet.io/cache: 8Mi
        cachelet.io/exclusive: "true"
        cachelet.io/domains: pinned
    spec:
      readinessGates:
        - conditionType: cachelet.io/Applied
      containers:
        - name: router
          image: registry.example/router
          resources:
            limits: {cpu: "8", memory: 4Gi} # kubelet pins only whole CPUs, in a Guaranteed pod.
