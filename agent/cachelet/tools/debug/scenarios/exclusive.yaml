apiVersion: cachelet.io/v1alpha1
kind: Scenario
description: Exclusive ways are granted, run out, and are handed on.
profile: skx
config:
  exclusive: {max: 50%}
steps:
  - start: shop/web
    annotations: {cachelet.io/cache: 0-50%}
    expect: {state: Applied, granted: L3=3f}
  - start: shop/db
    annotations: {cachelet.io/cache: 4ways, cachelet.io/exclusive: "true"}
    expect: {state: Applied, granted: L3=f}
  - check: shop/web
    expect: {state: Applied, reason: Scaled, granted: L3=f0}
  - start: shop/search
    annotations: {cachelet.io/cache: 3ways, cachelet.io/exclusive: "true"}
    expect: {state: Degraded, reason: NoFreeWays}
  - stop: shop/db
  - check: shop/search
    expect: {state: Applied, granted: L3=7}
