apiVersion: v1
kind: Pod
metadata: {name: web, namespace: shop}
spec:
  containers:
    - name: web
      image: registry.example/web
      resources: {requests: {cpu: "2", memory: 1Gi}}
---
apiVersion: v1
kind: Pod
metadata: {name: report, namespace: jobs}
spec:
  containers:
    - name: report # It requests nothing, so the pod is BestEffort.
      image: registry.example/report
