apiVersion: v1
kind: Namespace
metadata:
  name: cachelet-system
  labels:
    pod-security.kubernetes.io/enforce: privileged
