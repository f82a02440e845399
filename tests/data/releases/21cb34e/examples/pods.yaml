# cachelet plan --profile skx --config examples/config.yaml -f examples/pods.yaml
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  replicas: 3
  selector: {matchLabels: {app: web}}
  template:
    metadata:
      labels: {app: web}
      annotations:  # on the pod template, not on the Deployment
        cachelet.io/class: gold
    spec:
      containers: [{name: web, image: registry.example/web}]
---
apiVersion: v1
kind: Pod
metadata:
  name: db
  namespace: databases
  annotations:
    cachelet.io/cache: 2Mi
    cachelet.io/exclusive: "true"
spec:
  containers:
    - name: db
      image: registry.example/db
      resources: {limits: {cpu: "4", memory: 8Gi}}  # Guaranteed, so the config's `qos` makes it gold
---
apiVersion: batch/v1
kind: Job
metadata: {name: encode, namespace: jobs}
spec:
  template:
    metadata:
      annotations:
        cachelet.io/class: batch
        cachelet.io/bandwidth: 20%  # in place of the class's
    spec:
      restartPolicy: Never
      containers: [{name: encode, image: registry.example/encode}]
