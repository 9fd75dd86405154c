# Generated from api-types. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: leaderships.shoal.dev
spec:
  group: shoal.dev
  names:
    categories:
    - shoal
    kind: Leadership
    plural: leaderships
    shortNames:
    - shlead
    singular: leadership
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.term
      name: Term
      type: integer
    - jsonPath: .spec.leader
      name: Leader
      type: string
    - jsonPath: .spec.acks
      name: Acks
      type: integer
    - jsonPath: .spec.voters
      name: Voters
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].reason
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Who leads a database and who votes. Written by controllers.
        properties:
          spec:
            description: The register. Every change is one compare-and-swap that raises `revision`.
            properties:
              acks:
                default: 0
                description: How many voters beside the leader hold a commit before it is acknowledged.
                format: int32
                maximum: 16.0
                minimum: 0.0
                type: integer
              address:
                description: The address of the leader's pod.
                maxLength: 45
                type: string
              election:
                description: How this term came about.
                properties:
                  calledAt:
                    description: When the term was raised.
                    format: date-time
                    type: string
                  favourite:
                    description: The member to name, if it holds every acknowledged commit.
                    maxLength: 63
                    type: string
                  namedAt:
                    description: When its leader was named.
                    format: date-time
                    type: string
                  position:
                    description: "For an asynchronous engine: the position that its leader voted with. A leader that now has less does not take over."
                    properties:
                      offset:
                        description: The byte of the log at which that record ends.
                        format: int64
                        minimum: 0.0
                        type: integer
                      term:
                        description: The term in which the last record was written.
                        format: int64
                        maximum: 4294967295.0
                        minimum: 0.0
                        type: integer
                    required:
                    - offset
                    - term
                    type: object
                  previous:
                    description: The last leader before it. Its report alone is enough to finish the election.
                    maxLength: 63
                    pattern: ^[a-z0-9-]+\.[0-9a-f]+$
                    type: string
                required:
                - calledAt
                type: object
              handOverTo:
                description: Asks the leader to stop cleanly, so that this member can take over.
                maxLength: 63
                type: string
              leader:
                description: The copy that leads this term; absent while the election is open.
                maxLength: 63
                pattern: ^[a-z0-9-]+\.[0-9a-f]+$
                type: string
              lineage:
                description: >-
                  The copy that the database began with. A volume of another lineage is never
                  joined to this one, nor erased.
                maxLength: 63
                pattern: ^[a-z0-9-]+\.[0-9a-f]+$
                type: string
              next:
                description: >-
                  A stricter quorum that the leader is moving to. It takes effect once its voters
                  hold the leader's whole log.
                properties:
                  acks:
                    default: 0
                    description: How many voters beside the leader hold a commit before it is acknowledged.
                    format: int32
                    maximum: 16.0
                    minimum: 0.0
                    type: integer
                  voters:
                    default: []
                    description: The copies that confirm commits and elect leaders, the leader among them.
                    items:
                      description: One copy of the data, as `<member>.<tag>`. A wiped or cloned disk is a new copy.
                      maxLength: 63
                      pattern: ^[a-z0-9-]+\.[0-9a-f]+$
                      type: string
                    maxItems: 16
                    type: array
                type: object
              replaced:
                description: >-
                  The lineage that a restore in place put an end to. Its volumes archive the rest
                  of their log, and are erased.
                properties:
                  lineage:
                    description: The lineage.
                    maxLength: 63
                    pattern: ^[a-z0-9-]+\.[0-9a-f]+$
                    type: string
                  term:
                    description: The first term after it.
                    format: int64
                    maximum: 4294967295.0
                    minimum: 0.0
                    type: integer
                required:
                - lineage
                - term
                type: object
              retired:
                description: Retiring members that no longer vote, and whose volumes may therefore go.
                items:
                  maxLength: 63
                  type: string
                maxItems: 64
                type: array
              revision:
                description: >-
                  Counts changes. An agent ignores a register that is older than the one on its
                  disk.
                format: int64
                minimum: 0.0
                type: integer
              term:
                description: The current election, or 0 while the register is blank.
                format: int64
                maximum: 4294967295.0
                minimum: 0.0
                type: integer
              timing:
                description: The limits that agents go by.
                properties:
                  failureTimeout:
                    description: How long the leader may stay silent before a replica asks for an election.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a length of time with its unit, such as 2s, 10m, 1h30m or 14d
                      rule: self.matches(r'(?i)^(\d{1,4}(\.\d)? ?(s|sec|m|min|h|d) ?|\d{1,12} ?(ms|s) ?)+$')
                  maxReplicaLag:
                    description: How far a replica may fall behind and still serve reads.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a length of time with its unit, such as 2s, 10m, 1h30m or 14d
                      rule: self.matches(r'(?i)^(\d{1,4}(\.\d)? ?(s|sec|m|min|h|d) ?|\d{1,12} ?(ms|s) ?)+$')
                required:
                - failureTimeout
                - maxReplicaLag
                type: object
              upgrade:
                description: The upgrade that this lineage began with.
                properties:
                  build:
                    description: That version's build.
                    properties:
                      agentImage:
                        description: The agent's image.
                        maxLength: 512
                        type: string
                      engine:
                        description: The engine.
                        maxLength: 32
                        type: string
                        x-kubernetes-validations:
                        - message: must be PostgreSQL or Valkey or Redis or MongoDB
                          rule: self.lowerAscii() in ["postgresql", "valkey", "redis", "mongodb"]
                      extensions:
                        description: The further extensions that the image carries.
                        items:
                          maxLength: 63
                          type: string
                        maxItems: 256
                        type: array
                      image:
                        description: Its image.
                        maxLength: 512
                        type: string
                      preload:
                        description: The libraries to load at each start.
                        items:
                          maxLength: 63
                          type: string
                        maxItems: 32
                        type: array
                      release:
                        description: The Release's name.
                        maxLength: 253
                        type: string
                      version:
                        description: Its exact version.
                        maxLength: 16
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: must be a version such as "17" or "17.10"
                          rule: "type(self) == int ? self > 0 : self.matches(r'^\\d{1,4}(\\.\\d{1,4}){0,2}$')"
                    required:
                    - agentImage
                    - engine
                    - image
                    - release
                    - version
                    type: object
                  fallback:
                    description: >-
                      The earlier version's voters. They are forgotten by the change that first lets
                      the new one acknowledge a commit.
                    properties:
                      acks:
                        default: 0
                        description: How many voters beside the leader hold a commit before it is acknowledged.
                        format: int32
                        maximum: 16.0
                        minimum: 0.0
                        type: integer
                      lineage:
                        description: The lineage.
                        maxLength: 63
                        pattern: ^[a-z0-9-]+\.[0-9a-f]+$
                        type: string
                      previous:
                        description: Its last leader.
                        maxLength: 63
                        pattern: ^[a-z0-9-]+\.[0-9a-f]+$
                        type: string
                      voters:
                        default: []
                        description: The copies that confirm commits and elect leaders, the leader among them.
                        items:
                          description: One copy of the data, as `<member>.<tag>`. A wiped or cloned disk is a new copy.
                          maxLength: 63
                          pattern: ^[a-z0-9-]+\.[0-9a-f]+$
                          type: string
                        maxItems: 16
                        type: array
                    required:
                    - lineage
                    type: object
                required:
                - build
                type: object
              voters:
                default: []
                description: The copies that confirm commits and elect leaders, the leader among them.
                items:
                  description: One copy of the data, as `<member>.<tag>`. A wiped or cloned disk is a new copy.
                  maxLength: 63
                  pattern: ^[a-z0-9-]+\.[0-9a-f]+$
                  type: string
                maxItems: 16
                type: array
            required:
            - revision
            - term
            - timing
            type: object
            x-kubernetes-validations:
            - message: term and revision only rise
              rule: self.term >= oldSelf.term && self.revision >= oldSelf.revision
            - message: a term has one leader; ask for another with a switchover Operation
              rule: >-
                self.term > oldSelf.term || !has(oldSelf.leader) || (has(self.leader) &&
                self.leader == oldSelf.leader)
            - message: the leader must be a voter
              rule: "!has(self.leader) || self.leader in self.voters"
          status:
            default:
              observedGeneration: -1
            description: Whether the database has a leader that takes writes.
            properties:
              conditions:
                description: >-
                  Ready, Reconciling and Stalled as kstatus reads them, and those particular to
                  the kind.
                items:
                  description: One aspect of an object's state.
                  properties:
                    lastTransitionTime:
                      description: When `status` last changed.
                      format: date-time
                      type: string
                    message:
                      description: The cause and the way out, for people.
                      maxLength: 2048
                      type: string
                    observedGeneration:
                      default: 0
                      description: The generation of the spec that this describes.
                      format: int64
                      type: integer
                    reason:
                      description: The cause, in one word for programs.
                      maxLength: 64
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: The aspect, such as Ready.
                      maxLength: 64
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              servedTerm:
                description: The last term whose leader was seen serving.
                format: int64
                maximum: 4294967295.0
                minimum: 0.0
                type: integer
            type: object
        required:
        - spec
        title: Leadership
        type: object
    served: true
    storage: true
    subresources:
      status: {}
