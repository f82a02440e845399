options:
  l2: {optional: true}
partitions:
  main:
    l2Allocation: 100%
    l3Allocation: 100%
    mbAllocation: [100%]
    classes:
      web:
        l3Allocation: 20-80%
      batch:
        l2Allocation: 50%
        l3Allocation: 30%
        mbAllocation: [30%]
        kubernetes: {denyPodAnnotation: true}
