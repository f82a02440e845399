# This pod works on AMD only: Intel nodes have no `bandwidthCapacity` with which to convert its rate.
apiVersion: v1
kind: Pod
metadata:
  name: backup
  namespace: jobs
  annotations:
    cachelet.io/bandwidth: 4GB/s
spec:
  containers: [{name: backup, image: registry.example/backup}]
