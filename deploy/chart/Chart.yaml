apiVersion: v2
name: cachelet
description: Keeps pods from trampling each other's last-level cache and memory bandwidth
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.31.0-0"
