apiVersion: cachelet.io/v1alpha1
kind: Scenario
description: Requests that round alike share one group.
profile: skx
steps:
  - start: shop/web
    annotations: {cachelet.io/bandwidth: 25%}
    threads: 4
    expect: {state: Applied, granted: MB=30}
  - start: shop/api
    annotations: {cachelet.io/bandwidth: 30%}
    expect: {state: Applied, sharesWith: shop/web}
  - start: shop/cart
    annotations:
      node.koordinator.sh/resctrl: '{"mb": {"schemata": {"percent": 21}}}'
    expect: {state: Applied, sharesWith: shop/web}
  - stop: shop/web
  - check: shop/api
    expect: {granted: MB=30, sharesWith: shop/cart}
