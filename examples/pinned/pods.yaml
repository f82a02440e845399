apiVersion: apps/v1
kind: Deployment
metadata:
  name: db
spec:
  replicas: 8
  selector:
    matchLabels: {app: db}
  template:
    metadata:
      labels: {app: db}
      annotations:
        cachelet.io/cache: 8Mi
        cachelet.io/exclusive: "true"
        cachelet.io/domains: pinned
    spec:
      containers:
        - name: db
          image: postgres
          resources:
            limits: {cpu: 8, memory: 16Gi} # kubelet pins only whole CPUs, in a Guaranteed pod
