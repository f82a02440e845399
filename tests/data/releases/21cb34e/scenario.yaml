apiVersion: cachelet.io/v1alpha1
kind: Scenario
description: A running pod is edited, once with a mistake.
profile: skx
steps:
  - start: jobs/encode
    threads: 8
    expect: {state: Unmanaged}
  - annotate: jobs/encode
    annotations: {cachelet.io/cache: 25%}
    expect: {state: Applied, granted: L3=7}
  - annotate: jobs/encode
    annotations: {cachelet.io/cache: "50"}
    expect: {state: Rejected, reason: EditRejected, granted: L3=7}
  - annotate: jobs/encode
    annotations: {cachelet.io/cache: 50%}
    expect: {state: Applied, granted: L3=3f}
  - annotate: jobs/encode
    annotations: {cachelet.io/cache: null}
    expect: {state: Unmanaged, group: /}
