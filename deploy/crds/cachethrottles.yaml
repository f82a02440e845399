# Generated from agent/cachelet/api/ by hack/generate-schemas. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: cachethrottles.cachelet.io}
spec:
  group: cachelet.io
  scope: Cluster
  names:
    kind: CacheThrottle
    plural: cachethrottles
    singular: cachethrottle
    shortNames: [cthr]
    categories: [cachelet]
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - {name: Namespace, type: string, jsonPath: .spec.namespace}
    - {name: Target, type: string, jsonPath: '.spec[''podName'',''selector.matchLabels'',''selector'']'}
    - {name: Node, type: string, jsonPath: .spec.nodeName}
    - {name: Ceiling, type: string, jsonPath: .spec.ceiling}
    - {name: Phase, type: string, jsonPath: .status.phase}
    - {name: Time-Left, type: string, jsonPath: .status.timeLeft}
    - {name: Set-By, type: string, jsonPath: .spec.setBy}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    - {name: Expires, type: string, jsonPath: .spec.expires, priority: 1}
    - {name: Selector, type: string, jsonPath: .spec.selector, priority: 1}
    schema:
      openAPIV3Schema:
        description: A temporary ceiling on some pods' cache and bandwidth. It only tightens what they have.
        type: object
        required: [spec]
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            type: object
            required: [namespace, ceiling]
            properties:
              namespace: {description: The namespace of the pods., type: string, maxLength: 63, pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?$'}
              selector:
                description: The pods, by their labels. One that has matched stays bound. {} is every pod.
                type: object
                properties:
                  matchLabels:
                    type: object
                    additionalProperties: {type: string, maxLength: 63, pattern: '^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$'}
                    maxProperties: 32
                    x-kubernetes-validations:
                    - {rule: 'self.all(key, size(key) > 0 && size(key) <= 317)', message: a label's name has 1 to 317 characters}
                  matchExpressions:
                    type: array
                    items:
                      type: object
                      required: [key, operator]
                      properties:
                        key: {type: string, maxLength: 317, pattern: '^[A-Za-z0-9]([-A-Za-z0-9_./]*[A-Za-z0-9])?$'}
                        operator:
                          type: string
                          enum: [In, NotIn, Exists, DoesNotExist]
                        values:
                          type: array
                          items: {type: string, maxLength: 63, pattern: '^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$'}
                          maxItems: 32
                      x-kubernetes-validations:
                      - {rule: '(has(self.values) && size(self.values) > 0) == (self.operator in [''In'', ''NotIn''])', message: 'In
                          and NotIn take at least one value, and the other operators none'}
                    maxItems: 32
              podName: {description: 'The pod of this name, and the pods that its controller makes from now on.', type: string,
                maxLength: 253, pattern: '^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$'}
              nodeName: {description: It binds only on this node., type: string, maxLength: 253, pattern: '^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$'}
              ceiling:
                description: The most that each pod gets. As in the config, an amount may be a map from `all` and domains'
                  ids.
                type: object
                properties:
                  cache:
                    description: 'The L3 cache: 25%, 8Mi, 3ways, 20-80% or 0x3c.'
                    x-kubernetes-preserve-unknown-fields: true
                    maxLength: 40
                    pattern: ^((100|[1-9][0-9]?([.][0-9]{1,3})?|0[.][0-9]{0,2}[1-9]0?)%|([1-9][0-9]{0,14}([.][0-9]{1,3})?|0[.][0-9]{0,2}[1-9]0?)([kKMGT]i?B?)|[1-9][0-9]{0,5}ways?|(0|(100|[1-9][0-9]?([.][0-9]{1,3})?|0[.][0-9]{0,2}[1-9]0?))-(100|[1-9][0-9]?([.][0-9]{1,3})?|0[.][0-9]{0,2}[1-9]0?)%|0x0{0,8}[1-9a-fA-F][0-9a-fA-F]{0,23})$
                    minProperties: 1
                    maxProperties: 64
                    additionalProperties: {type: string, maxLength: 40, pattern: '^((100|[1-9][0-9]?([.][0-9]{1,3})?|0[.][0-9]{0,2}[1-9]0?)%|([1-9][0-9]{0,14}([.][0-9]{1,3})?|0[.][0-9]{0,2}[1-9]0?)([kKMGT]i?B?)|[1-9][0-9]{0,5}ways?|(0|(100|[1-9][0-9]?([.][0-9]{1,3})?|0[.][0-9]{0,2}[1-9]0?))-(100|[1-9][0-9]?([.][0-9]{1,3})?|0[.][0-9]{0,2}[1-9]0?)%|0x0{0,8}[1-9a-fA-F][0-9a-fA-F]{0,23})$'}
                    not: {minLength: 1, maxLength: 0, minProperties: 1, maxProperties: 0}
                  code:
                    description: The L3 ways for code, under CDP.
                    x-kubernetes-preserve-unknown-fields: true
                    maxLength: 40
                    pattern: ^((100|[1-9][0-9]?([.][0-9]{1,3})?|0[.][0-9]{0,2}[1-9]0?)%|([1-9][0-9]{0,14}([.][0-9]{1,3})?|0[.][0-9]{0,2}[1-9]0?)([kKMGT]i?B?)|[1-9][0-9]{0,5}ways?|(0|(100|[1-9][0-9]?([.][0-9]{1,3})?|0[.][0-9]{0,2}[1-9]0?))-(100|[1-9][0-9]?([.][0-9]{1,3})?|0[.][0-9]{0,2}[1-9]0?)%|0x0{0,8}[1-9a-fA-F][0-9a-fA-F]{0,23})$
                    minProperties: 1
                    maxProperties: 64
                    additionalProperties: {type: string, maxLength: 40, pattern: '^((100|[1-9][0-9]?([.][0-9]{1,3})?|0[.][0-9]{0,2}[1-9]0?)%|([1-9][0-9]{0,14}([.][0-9]{1,3})?|0[.][0-9]{0,2}[1-9]0?)([kKMGT]i?B?)|[1-9][0-9]{0,5}ways?|(0|(100|[1-9][0-9]?([.][0-9]{1,3})?|0[.][0-9]{0,2}[1-9]0?))-(100|[1-9][0-9]?([.][0-9]{1,3})?|0[.][0-9]{0,2}[1-9]0?)%|0x0{0,8}[1-9a-fA-F][0-9a-fA-F]{0,23})$'}
                    not: {minLength: 1, maxLength: 0, minProperties: 1, maxProperties: 0}
                  data:
                    description: The L3 ways for data, under CDP.
                    x-kubernetes-preserve-unknown-fields: true
                    maxLength: 40
                    pattern: ^((100|[1-9][0-9]?([.][0-9]{1,3})?|0[.][0-9]{0,2}[1-9]0?)%|([1-9][0-9]{0,14}([.][0-9]{1,3})?|0[.][0-9]{0,2}[1-9]0?)([kKMGT]i?B?)|[1-9][0-9]{0,5}ways?|(0|(100|[1-9][0-9]?([.][0-9]{1,3})?|0[.][0-9]{0,2}[1-9]0?))-(100|[1-9][0-9]?([.][0-9]{1,3})?|0[.][0-9]{0,2}[1-9]0?)%|0x0{0,8}[1-9a-fA-F][0-9a-fA-F]{0,23})$
                    minProperties: 1
                    maxProperties: 64
                    additionalProperties: {type: string, maxLength: 40, pattern: '^((100|[1-9][0-9]?([.][0-9]{1,3})?|0[.][0-9]{0,2}[1-9]0?)%|([1-9][0-9]{0,14}([.][0-9]{1,3})?|0[.][0-9]{0,2}[1-9]0?)([kKMGT]i?B?)|[1-9][0-9]{0,5}ways?|(0|(100|[1-9][0-9]?([.][0-9]{1,3})?|0[.][0-9]{0,2}[1-9]0?))-(100|[1-9][0-9]?([.][0-9]{1,3})?|0[.][0-9]{0,2}[1-9]0?)%|0x0{0,8}[1-9a-fA-F][0-9a-fA-F]{0,23})$'}
                    not: {minLength: 1, maxLength: 0, minProperties: 1, maxProperties: 0}
                  l2:
                    description: The L2 cache.
                    x-kubernetes-preserve-unknown-fields: true
                    maxLength: 40
                    pattern: ^((100|[1-9][0-9]?([.][0-9]{1,3})?|0[.][0-9]{0,2}[1-9]0?)%|([1-9][0-9]{0,14}([.][0-9]{1,3})?|0[.][0-9]{0,2}[1-9]0?)([kKMGT]i?B?)|[1-9][0-9]{0,5}ways?|(0|(100|[1-9][0-9]?([.][0-9]{1,3})?|0[.][0-9]{0,2}[1-9]0?))-(100|[1-9][0-9]?([.][0-9]{1,3})?|0[.][0-9]{0,2}[1-9]0?)%|0x0{0,8}[1-9a-fA-F][0-9a-fA-F]{0,23})$
                    minProperties: 1
                    maxProperties: 64
                    additionalProperties: {type: string, maxLength: 40, pattern: '^((100|[1-9][0-9]?([.][0-9]{1,3})?|0[.][0-9]{0,2}[1-9]0?)%|([1-9][0-9]{0,14}([.][0-9]{1,3})?|0[.][0-9]{0,2}[1-9]0?)([kKMGT]i?B?)|[1-9][0-9]{0,5}ways?|(0|(100|[1-9][0-9]?([.][0-9]{1,3})?|0[.][0-9]{0,2}[1-9]0?))-(100|[1-9][0-9]?([.][0-9]{1,3})?|0[.][0-9]{0,2}[1-9]0?)%|0x0{0,8}[1-9a-fA-F][0-9a-fA-F]{0,23})$'}
                    not: {minLength: 1, maxLength: 0, minProperties: 1, maxProperties: 0}
                  l2Code:
                    description: The L2 ways for code, under CDP.
                    x-kubernetes-preserve-unknown-fields: true
                    maxLength: 40
                    pattern: ^((100|[1-9][0-9]?([.][0-9]{1,3})?|0[.][0-9]{0,2}[1-9]0?)%|([1-9][0-9]{0,14}([.][0-9]{1,3})?|0[.][0-9]{0,2}[1-9]0?)([kKMGT]i?B?)|[1-9][0-9]{0,5}ways?|(0|(100|[1-9][0-9]?([.][0-9]{1,3})?|0[.][0-9]{0,2}[1-9]0?))-(100|[1-9][0-9]?([.][0-9]{1,3})?|0[.][0-9]{0,2}[1-9]0?)%|0x0{0,8}[1-9a-fA-F][0-9a-fA-F]{0,23})$
                    minProperties: 1
                    maxProperties: 64
                    additionalProperties: {type: string, maxLength: 40, pattern: '^((100|[1-9][0-9]?([.][0-9]{1,3})?|0[.][0-9]{0,2}[1-9]0?)%|([1-9][0-9]{0,14}([.][0-9]{1,3})?|0[.][0-9]{0,2}[1-9]0?)([kKMGT]i?B?)|[1-9][0-9]{0,5}ways?|(0|(100|[1-9][0-9]?([.][0-9]{1,3})?|0[.][0-9]{0,2}[1-9]0?))-(100|[1-9][0-9]?([.][0-9]{1,3})?|0[.][0-9]{0,2}[1-9]0?)%|0x0{0,8}[1-9a-fA-F][0-9a-fA-F]{0,23})$'}
                    not: {minLength: 1, maxLength: 0, minProperties: 1, maxProperties: 0}
                  l2Data:
                    description: The L2 ways for data, under CDP.
                    x-kubernetes-preserve-unknown-fields: true
                    maxLength: 40
                    pattern: ^((100|[1-9][0-9]?([.][0-9]{1,3})?|0[.][0-9]{0,2}[1-9]0?)%|([1-9][0-9]{0,14}([.][0-9]{1,3})?|0[.][0-9]{0,2}[1-9]0?)([kKMGT]i?B?)|[1-9][0-9]{0,5}ways?|(0|(100|[1-9][0-9]?([.][0-9]{1,3})?|0[.][0-9]{0,2}[1-9]0?))-(100|[1-9][0-9]?([.][0-9]{1,3})?|0[.][0-9]{0,2}[1-9]0?)%|0x0{0,8}[1-9a-fA-F][0-9a-fA-F]{0,23})$
                    minProperties: 1
                    maxProperties: 64
                    additionalProperties: {type: string, maxLength: 40, pattern: '^((100|[1-9][0-9]?([.][0-9]{1,3})?|0[.][0-9]{0,2}[1-9]0?)%|([1-9][0-9]{0,14}([.][0-9]{1,3})?|0[.][0-9]{0,2}[1-9]0?)([kKMGT]i?B?)|[1-9][0-9]{0,5}ways?|(0|(100|[1-9][0-9]?([.][0-9]{1,3})?|0[.][0-9]{0,2}[1-9]0?))-(100|[1-9][0-9]?([.][0-9]{1,3})?|0[.][0-9]{0,2}[1-9]0?)%|0x0{0,8}[1-9a-fA-F][0-9a-fA-F]{0,23})$'}
                    not: {minLength: 1, maxLength: 0, minProperties: 1, maxProperties: 0}
                  bandwidth:
                    description: 'Memory bandwidth: 20% or 4GB/s.'
                    x-kubernetes-preserve-unknown-fields: true
                    maxLength: 40
                    pattern: ^((100|[1-9][0-9]?([.][0-9]{1,3})?|0[.][0-9]{0,2}[1-9]0?)%|([1-9][0-9]{0,14}([.][0-9]{1,3})?|0[.][0-9]{0,2}[1-9]0?)[kKMGT]i?B/s)$
                    minProperties: 1
                    maxProperties: 64
                    additionalProperties: {type: string, maxLength: 40, pattern: '^((100|[1-9][0-9]?([.][0-9]{1,3})?|0[.][0-9]{0,2}[1-9]0?)%|([1-9][0-9]{0,14}([.][0-9]{1,3})?|0[.][0-9]{0,2}[1-9]0?)[kKMGT]i?B/s)$'}
                    not: {minLength: 1, maxLength: 0, minProperties: 1, maxProperties: 0}
                  network:
                    type: object
                    properties:
                      ingress: {description: 'Bits a second that a pod receives, such as 100M.', type: string, pattern: '^([1-9][0-9]{1,5}(k|Ki)|[1-9][0-9]{0,5}([.][0-9]{1,3})?[MG]i?)$'}
                      egress: {description: Bits a second that a pod sends., type: string, pattern: '^([1-9][0-9]{1,5}(k|Ki)|[1-9][0-9]{0,5}([.][0-9]{1,3})?[MG]i?)$'}
                    minProperties: 1
                minProperties: 1
              expires: {description: 'When it ends. Never, if absent.', type: string, format: date-time, pattern: '^[1-9][0-9]{3}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}([.][0-9]+)?(Z|[-+]([01][0-9]|2[0-3]):[0-5][0-9])$'}
              setBy: {description: Your name in `kubectl auth whoami`. The admission policy refuses any other., type: string,
                maxLength: 512}
            x-kubernetes-validations:
            - {rule: has(self.selector) != has(self.podName), message: give either selector or podName}
          status:
            type: object
            properties:
              phase:
                type: string
                enum: [Active, Expired, Invalid]
              timeLeft: {description: 'In minutes, hours or days, rounded up.', type: string, maxLength: 16}
              message: {description: Why it is Invalid., type: string, maxLength: 1024}
              updatedBy: {description: The node whose agent keeps this status., type: string, maxLength: 253}
              updateTime: {type: string, format: date-time}
