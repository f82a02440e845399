apiVersion: v1
kind: Pod
metadata:
  name: web
  namespace: shop
  annotations:
    cachelet.io/class: service
spec:
  containers: [{name: web, image: registry.example/web}]
---
apiVersion: v1
kind: Pod
metadata:
  name: encode
  namespace: jobs
  annotations:
    cachelet.io/class: batch
spec:
  containers: [{name: encode, image: registry.example/encode}]
