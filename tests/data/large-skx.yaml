apiVersion: cachelet.io/v1alpha1
kind: HardwareProfile
name: large-skx
description: skx with a 35.75Mi cache, so that a way is 3.25Mi
origin: modelled
cpus: 4
l3:
  domains: [0, 1]
  ways: 11
  sizeBytes: 37486592
  closids: 16
  minCbmBits: 1
  shareableBits: '0x600'
  sparseMasks: false
  cdp: true
mb:
  domains: [0, 1]
  closids: 8
  minimum: 10
  step: 10
  maximum: 100
  linear: true
  throttleMode: max
  name: MB
monitoring:
  domains: [0, 1]
  rmids: 176
  features: [llc_occupancy, mbm_total_bytes, mbm_local_bytes]
  unitBytes: 90112
  nodesPerDomain: 1
  idleUnavailable: false
padding: spaces
commaLists: true
rename: true
cpuResctrlGroups: true
