apiVersion: cachelet.io/v1alpha1
kind: Scenario
description: A namespace's ceiling binds its pods, annotated or not.
profile: skx
config:
  classes:
    gold: {cache: 30-100%}
  namespaces:
    - {match: ["ci-*"], classes: [], ceiling: {cache: 30%, bandwidth: 50%}}
steps:
  - start: ci-7/lint
    expect: {state: Applied, granted: L3=f MB=50}
  - start: ci-7/build
    annotations: {cachelet.io/cache: 80%}
    expect: {state: Degraded, reason: Ceiling, granted: L3=f MB=50}
  - start: ci-7/test
    annotations: {cachelet.io/class: gold}
    expect: {state: Rejected, reason: ClassNotAllowed, sharesWith: ci-7/lint}
  - start: shop/web
    annotations: {cachelet.io/class: gold}
    expect: {state: Applied, group: cachelet-class-gold}
