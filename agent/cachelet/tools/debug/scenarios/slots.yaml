apiVersion: cachelet.io/v1alpha1
kind: Scenario
description: Eight requests meet seven slots, until one pod leaves.
profile: skx
steps:
  - {start: job-1, annotations: {cachelet.io/bandwidth: 10%}, expect: {state: Applied}}
  - {start: job-2, annotations: {cachelet.io/bandwidth: 20%}, expect: {state: Applied}}
  - {start: job-3, annotations: {cachelet.io/bandwidth: 30%}, expect: {state: Applied}}
  - {start: job-4, annotations: {cachelet.io/bandwidth: 40%}, expect: {state: Applied}}
  - {start: job-5, annotations: {cachelet.io/bandwidth: 50%}, expect: {state: Applied}}
  - {start: job-6, annotations: {cachelet.io/bandwidth: 60%}, expect: {state: Applied}}
  - {start: job-7, annotations: {cachelet.io/bandwidth: 70%}, expect: {state: Applied}}
  - start: job-8
    annotations: {cachelet.io/bandwidth: 80%}
    expect: {state: Degraded, reason: NoFreeSlot, granted: MB=70}
  - stop: job-1
  - check: job-8
    expect: {state: Applied, granted: MB=80}
