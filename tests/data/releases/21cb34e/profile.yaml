apiVersion: cachelet.io/v1alpha1
kind: HardwareProfile
name: captured
description: Captured from a node
origin: captured
cpus: 4
l3:
  domains: [0, 1, 2, 3]
  ways: 16
  sizeBytes: 16777216
  closids: 16
  minCbmBits: 0
  shareableBits: '0x0'
  sparseMasks: true
  cdp: true
mb:
  domains: [0, 1, 2, 3]
  closids: 16
  minimum: 0
  step: 1
  maximum: 2048
  linear: false
  name: MB
monitoring:
  domains: [0, 1, 2, 3]
  rmids: 256
  features: [llc_occupancy, mbm_total_bytes, mbm_local_bytes]
  unitBytes: 64
  thresholdLimit: 524288
  nodesPerDomain: 1
  idleUnavailable: false
padding: spaces
commaLists: true
rename: true
cpuResctrlGroups: true
