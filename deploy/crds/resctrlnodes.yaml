# Generated from agent/cachelet/api/ by hack/generate-schemas. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: resctrlnodes.cachelet.io}
spec:
  group: cachelet.io
  scope: Cluster
  names:
    kind: ResctrlNode
    plural: resctrlnodes
    singular: resctrlnode
    shortNames: [rnode]
    categories: [cachelet]
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - {name: Resctrl, type: boolean, jsonPath: .status.resctrl.available}
    - {name: Slots, type: integer, jsonPath: .status.slots.total}
    - {name: Free-Slots, type: integer, jsonPath: .status.slots.free}
    - {name: Exclusive-Ways, type: integer, jsonPath: .status.exclusiveWays.max}
    - {name: Free-Ways, type: integer, jsonPath: .status.exclusiveWays.free}
    - {name: Placement, type: string, jsonPath: .status.placement}
    - {name: Agent, type: string, jsonPath: .status.agent.state}
    - {name: Heartbeat, type: date, jsonPath: .status.agent.heartbeatTime}
    - {name: Version, type: string, jsonPath: .status.agent.version, priority: 1}
    - {name: Bandwidth, type: string, jsonPath: .status.hardware.bandwidth.unit, priority: 1}
    - {name: Problem, type: string, jsonPath: '.status.problems[0]', priority: 1}
    - {name: Mode, type: string, jsonPath: .status.mode}
    - {name: Config, type: string, jsonPath: .status.configHash}
    - {name: Guard, type: string, jsonPath: .status.guard.phase, priority: 1}
    schema:
      openAPIV3Schema:
        description: One node's cache and memory bandwidth, and who holds them. Its agent writes it, and its Node owns it.
        type: object
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          status:
            type: object
            properties:
              agent:
                type: object
                properties:
                  version: {type: string}
                  state:
                    description: Stopped after an orderly exit. After a crash it stays Running, and the heartbeat ages.
                    type: string
                    enum: [Running, Stopped]
                  heartbeatTime: {type: string, format: date-time}
                  heartbeatSeconds: {description: The agent counts as gone after three times this long without a heartbeat.,
                    type: integer}
              mode: {description: 'Enforce, or Observe, under which no limit is set. `config` and `groups` are as under Enforce.',
                type: string}
              simulated: {description: 'The hardware profile, if resctrl is simulated inside the agent.', type: string}
              placement:
                description: AtStart with NRI. Late without it, when a container runs briefly before it is confined.
                type: string
                enum: [AtStart, Late]
              problems:
                description: What is wrong with the node or the config.
                type: array
                items: {type: string}
              resctrl:
                type: object
                properties:
                  available: {type: boolean}
                  message: {description: Why it is not available., type: string}
              config: {description: 'The AgentConfig in force on this node, with its `nodes` entry applied, as JSON.', type: string}
              configHash: {description: The start of the SHA-256 of the config file that is in force., type: string}
              slots:
                description: Control groups, besides the default group.
                type: object
                properties:
                  total: {type: integer}
                  used: {type: integer}
                  foreign: {description: Held by other tools., type: integer}
                  free: {type: integer}
              exclusiveWays:
                description: L3 ways that pods may have to themselves.
                type: object
                properties:
                  max: {type: integer}
                  used: {description: 'On the fullest L3 domain, as is `free`.', type: integer}
                  free: {type: integer}
                  domains:
                    description: By L3 domain.
                    type: object
                    additionalProperties:
                      type: object
                      properties:
                        used: {type: integer}
              guard:
                description: Absent unless the node has a guard.
                type: object
                properties:
                  mode: {description: 'Enforce, or Observe, under which the guard only reports.', type: string}
                  phase: {description: 'Idle, Throttling, AtFloors or Holding. Brief changes are left out.', type: string,
                    default: Idle}
              hardware:
                type: object
                properties:
                  caches:
                    description: By the name of the schemata line, such as L3, L3CODE or L2.
                    type: object
                    additionalProperties:
                      type: object
                      properties:
                        domains:
                          type: array
                          items: {type: integer}
                        ways: {type: integer}
                        minWays: {type: integer}
                        shareableBits: {description: 'The ways that devices fill too, as a mask.', type: string}
                        sparseMasks: {type: boolean}
                        wayBytes:
                          description: The size of one way, by domain.
                          type: object
                          additionalProperties: {type: integer, format: int64}
                        foreignWays:
                          description: The mask of other tools' exclusive and pseudo-locked ways, by domain.
                          type: object
                          additionalProperties: {type: string}
                  bandwidth:
                    type: object
                    properties:
                      domains:
                        type: array
                        items: {type: integer}
                      unit: {type: string}
                      minimum: {type: integer, format: int64}
                      step: {type: integer, format: int64}
                      maximum: {type: integer, format: int64}
                      perCore: {description: 'Each core is throttled alone, so pods can share a group.', type: boolean}
                  slots: {type: integer}
                  rmids: {type: integer}
                  counters:
                    type: array
                    items: {type: string}
                  modes:
                    description: The mode of each group of another tool that is not shareable.
                    type: object
                    additionalProperties: {type: string}
              groups:
                description: Every control group. The default group is named "/".
                type: array
                items:
                  type: object
                  properties:
                    name: {type: string}
                    kind: {type: string}
                    schemata:
                      description: By resource, then domain, as the kernel spells the values.
                      type: object
                      additionalProperties:
                        type: object
                        additionalProperties: {type: string}
                    exclusiveWays: {type: integer}
                    pods:
                      description: The uids of its pods. Empty for the default group.
                      type: array
                      items: {type: string}
                    waiting:
                      description: The uids of pods that are here only until there is room for them.
                      type: array
                      items: {type: string}
                    exclusiveDomains:
                      description: The L3 domains of its exclusive ways, if not all.
                      type: array
                      items: {type: integer}
                    mayWiden: {description: 'A container is yet to start, and may be pinned to any domain.', type: boolean}
                    throttled:
                      description: Those of its pods that a CacheThrottle has put here.
                      type: array
                      items: {type: string}
