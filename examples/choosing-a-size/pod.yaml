apiVersion: v1
kind: Pod
metadata:
  name: trial
  annotations:
    cachelet.io/cache: 2ways
    cachelet.io/exclusive: "true"
spec:
  containers:
    - name: app
      image: registry.example/checkout
      resources:
        limits: {cpu: "4", memory: 4Gi}
