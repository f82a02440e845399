# Generated from agent/cachelet/api/ by hack/generate-schemas. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: cachereservations.cachelet.io}
spec:
  group: cachelet.io
  scope: Cluster
  names:
    kind: CacheReservation
    plural: cachereservations
    singular: cachereservation
    shortNames: [cres]
    categories: [cachelet]
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    selectableFields:
    - {jsonPath: .status.nodeName}
    additionalPrinterColumns:
    - {name: Phase, type: string, jsonPath: .status.phase}
    - {name: Node, type: string, jsonPath: .status.nodeName}
    - {name: Ways, type: integer, jsonPath: .status.allocatable.ways}
    - {name: Cache, type: string, jsonPath: '.status[''size'',''allocatable.cache'']'}
    - {name: Owner, type: string, jsonPath: '.status.currentOwners[0].name'}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    - {name: Replicas, type: integer, jsonPath: .spec.replicas}
    - {name: Available, type: integer, jsonPath: .status.availableReplicas}
    schema:
      openAPIV3Schema:
        description: Holds a control group, and exclusive cache ways if asked, for pods to come. It holds no CPU or memory.
        type: object
        required: [spec]
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            type: object
            required: [template, owners]
            properties:
              template:
                description: A pod template. Only the fields named here count, and only until the reservation is placed.
                type: object
                properties:
                  metadata:
                    type: object
                    properties:
                      annotations:
                        type: object
                        additionalProperties: {type: string}
                    x-kubernetes-preserve-unknown-fields: true
                  spec:
                    type: object
                    properties:
                      nodeName: {type: string}
                      nodeSelector:
                        type: object
                        additionalProperties: {type: string}
                      tolerations:
                        type: array
                        items:
                          type: object
                          properties:
                            key: {type: string}
                            operator:
                              type: string
                              enum: ['', Equal, Exists]
                            value: {type: string}
                            effect:
                              type: string
                              enum: ['', NoSchedule, PreferNoSchedule, NoExecute]
                            tolerationSeconds: {type: integer, format: int64}
                      affinity:
                        type: object
                        properties:
                          nodeAffinity:
                            type: object
                            properties:
                              requiredDuringSchedulingIgnoredDuringExecution:
                                type: object
                                required: [nodeSelectorTerms]
                                properties:
                                  nodeSelectorTerms:
                                    type: array
                                    items:
                                      type: object
                                      properties:
                                        matchExpressions:
                                          type: array
                                          items:
                                            type: object
                                            required: [key, operator]
                                            properties:
                                              key: {type: string}
                                              operator:
                                                type: string
                                                enum: [In, NotIn, Exists, DoesNotExist, Gt, Lt]
                                              values:
                                                type: array
                                                items: {type: string}
                                        matchFields:
                                          type: array
                                          items:
                                            type: object
                                            required: [key, operator]
                                            properties:
                                              key: {type: string}
                                              operator:
                                                type: string
                                                enum: [In, NotIn, Exists, DoesNotExist, Gt, Lt]
                                              values:
                                                type: array
                                                items: {type: string}
                            x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-preserve-unknown-fields: true
              owners:
                description: The pods that may use it. One entry must match, in all of its parts.
                type: array
                items:
                  type: object
                  properties:
                    object:
                      type: object
                      properties:
                        apiVersion:
                          type: string
                          enum: [v1]
                        kind:
                          type: string
                          enum: [Pod]
                        namespace: {type: string}
                        name: {type: string}
                        uid: {type: string}
                    controller:
                      description: One of the pod's own ownerReferences, such as its ReplicaSet, and its namespace.
                      type: object
                      properties:
                        apiVersion: {type: string}
                        kind: {type: string}
                        namespace: {type: string}
                        name: {type: string}
                        uid: {type: string}
                        controller: {type: boolean}
                    labelSelector:
                      type: object
                      properties:
                        matchLabels:
                          type: object
                          additionalProperties: {type: string}
                        matchExpressions:
                          type: array
                          items:
                            type: object
                            required: [key, operator]
                            properties:
                              key: {type: string}
                              operator:
                                type: string
                                enum: [In, NotIn, Exists, DoesNotExist]
                              values:
                                type: array
                                items: {type: string}
                minItems: 1
                maxItems: 64
              ttl:
                description: How long it lasts from its creation, such as 90m or 1h30m. 0 is for ever.
                x-kubernetes-int-or-string: true
                maxLength: 64
                x-kubernetes-validations:
                - {rule: 'type(self) == int ? self == 0 : self.matches(''^(0|([0-9]{1,9}([.][0-9]+)?(h|m|s|ms))+)$'')', message: 'must
                    be a duration with its unit, such as 90m or 1h30m, or 0 for never'}
                default: 24h
              expires: {description: When it ends. Replaces ttl., type: string, format: date-time, pattern: '^[1-9][0-9]{3}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}([.][0-9]+)?(Z|[-+]([01][0-9]|2[0-3]):[0-5][0-9])$'}
              allocateOnce: {description: 'The first owner uses it up. If false, it is free again when its owners have left.',
                type: boolean, default: true}
              allocatePolicy:
                description: Aligned owners may top up from the node's free capacity. Restricted ones must fit inside.
                type: string
                enum: [Aligned, Restricted]
                default: Aligned
              unschedulable: {description: 'It keeps what it holds, and takes no new owner.', type: boolean}
              replicas: {description: 'How many to hold, by default 1. This object is the first, and owns a CacheReservation
                  for each other.', type: integer, minimum: 1, maximum: 100}
          status:
            type: object
            properties:
              phase:
                type: string
                enum: [Pending, Available, Succeeded, Failed]
              nodeName: {type: string}
              allocatable:
                description: Control groups, exclusive L3 ways, and the cache of one L3 domain that may be filled.
                type: object
                additionalProperties: {x-kubernetes-int-or-string: true, minimum: 0, pattern: '^[0-9]{1,19}(Ki|Mi|Gi)?$'}
              allocated:
                description: Control groups, exclusive L3 ways, and the cache of one L3 domain that may be filled.
                type: object
                additionalProperties: {x-kubernetes-int-or-string: true, minimum: 0, pattern: '^[0-9]{1,19}(Ki|Mi|Gi)?$'}
              size: {description: 'The allocatable cache, rounded for people, such as 4.36Mi.', type: string}
              currentOwners:
                description: The node's agent admits these pods, and no others.
                type: array
                items:
                  type: object
                  required: [namespace, name, uid]
                  properties:
                    namespace: {type: string}
                    name: {type: string}
                    uid: {type: string}
              conditions:
                type: array
                items:
                  type: object
                  required: [type, status]
                  properties:
                    type: {type: string}
                    status: {type: string}
                    reason: {type: string}
                    message: {type: string}
                    lastTransitionTime: {type: string, format: date-time}
              availableReplicas: {description: 'With spec.replicas: how many are Available. The rest of the status is that
                  of the first.', type: integer}
