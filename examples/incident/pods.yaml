apiVersion: v1
kind: Pod
metadata: {name: web, namespace: shop}
spec:
  containers: [{name: web, image: registry.example/web}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: reindex, namespace: jobs}
spec:
  selector: {matchLabels: {app: reindex}}
  template:
    metadata:
      labels: {app: reindex}
    spec:
      containers: [{name: reindex, image: registry.example/reindex}]
