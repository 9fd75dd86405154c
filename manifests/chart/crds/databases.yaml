# Generated from api-types. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: databases.shoal.dev
spec:
  group: shoal.dev
  names:
    categories:
    - shoal
    kind: Database
    plural: databases
    shortNames:
    - shdb
    singular: database
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.plan
      name: Plan
      type: string
    - jsonPath: .status.version
      name: Version
      type: string
    - jsonPath: .status.members
      name: Members
      type: integer
    - jsonPath: .status.readyMembers
      name: Up
      type: integer
    - jsonPath: .status.leader
      name: Leader
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].reason
      name: Status
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].message
      name: Message
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: "A replicated database. Its name has at most 40 characters: lower-case letters, digits and dashes."
        properties:
          spec:
            description: What the tenant wants. Everything but `plan` defaults from the Plan.
            properties:
              deletionPolicy:
                description: >-
                  What deleting the Database does to its volumes. Retain, the default, keeps them
                  for a Database of the same name to take back. Delete destroys them.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be Retain or Delete
                  rule: self.lowerAscii() in ["retain", "delete"]
              members:
                description: "How many servers hold the data: one leader, and the rest replicas. Three, on three nodes, survive the loss of one."
                format: int32
                maximum: 7.0
                minimum: 1.0
                type: integer
              plan:
                description: >-
                  The Plan to use; `kubectl get plans` lists them. It can change to another Plan
                  that offers the same engine and major version.
                maxLength: 253
                minLength: 1
                type: string
              resources:
                description: >-
                  Processors and memory of each member. The engine's settings follow from them. A
                  change reaches a member when its pod is next made, as by a `restart` Operation.
                properties:
                  limits:
                    description: The most that each member may use.
                    properties:
                      cpu:
                        allOf:
                        - not:
                            enum:
                            - true
                            - false
                        - maxItems: 0
                          maxProperties: 0
                          minItems: 1
                          minProperties: 1
                        description: Cores, such as 2, 0.5 or 500m.
                        maximum: 9999.0
                        minimum: 0.0
                        pattern: ^([0-9]{1,7}m|[0-9]{1,4}|[0-9]{0,4}\.[0-9]{1,3})$
                        x-kubernetes-preserve-unknown-fields: true
                      memory:
                        description: Memory, such as 512Mi.
                        maxLength: 20
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: must be a size such as 512Mi or 10Gi
                          rule: "type(self) == int ? self >= 0 : self.matches(r'(?i)^(\\d{1,7}(\\.\\d+)? ?[kmgt]i?b?|\\d{1,19})$')"
                    type: object
                  requests:
                    description: What each member is guaranteed.
                    properties:
                      cpu:
                        allOf:
                        - not:
                            enum:
                            - true
                            - false
                        - maxItems: 0
                          maxProperties: 0
                          minItems: 1
                          minProperties: 1
                        description: Cores, such as 2, 0.5 or 500m.
                        maximum: 9999.0
                        minimum: 0.0
                        pattern: ^([0-9]{1,7}m|[0-9]{1,4}|[0-9]{0,4}\.[0-9]{1,3})$
                        x-kubernetes-preserve-unknown-fields: true
                      memory:
                        description: Memory, such as 512Mi.
                        maxLength: 20
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: must be a size such as 512Mi or 10Gi
                          rule: "type(self) == int ? self >= 0 : self.matches(r'(?i)^(\\d{1,7}(\\.\\d+)? ?[kmgt]i?b?|\\d{1,19})$')"
                    type: object
                type: object
              storage:
                description: The volume of each member.
                properties:
                  className:
                    description: >-
                      Its StorageClass; the cluster's default when left out. Fixed once the database
                      exists.
                    maxLength: 253
                    minLength: 1
                    type: string
                  size:
                    description: >-
                      Its size, such as 10Gi. It can grow where the storage class allows that, and
                      never shrinks.
                    maxLength: 20
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a size such as 512Mi or 10Gi
                      rule: "type(self) == int ? self >= 0 : self.matches(r'(?i)^(\\d{1,7}(\\.\\d+)? ?[kmgt]i?b?|\\d{1,19})$')"
                type: object
              suspend:
                description: >-
                  Stops Shoal from changing or repairing this database, and holds its Operations.
                  Failover, routing and certificate renewal go on.
                type: boolean
              version:
                description: "The engine's version: a major such as \"17\", or an exact one such as \"17.10\" (in quotes). A new database gets the first of its Plan's Releases that matches, and keeps it."
                maxLength: 16
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be a version such as "17" or "17.10"
                  rule: "type(self) == int ? self > 0 : self.matches(r'^\\d{1,4}(\\.\\d{1,4}){0,2}$')"
            required:
            - plan
            type: object
          status:
            default:
              observedGeneration: -1
            description: >-
              All that a tenant needs to read. Beside Ready, Reconciling and Stalled, its
              conditions are Degraded (it takes writes with fewer members than asked for),
              RestartPending and Suspended.
            properties:
              binding:
                description: The Secret to connect with.
                properties:
                  name:
                    description: The object's name.
                    maxLength: 253
                    minLength: 1
                    type: string
                required:
                - name
                type: object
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
              defaultDeletionPolicy:
                description: >-
                  The Plan's `deletionPolicy`, which holds where the spec has none. Without
                  either, volumes are retained.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be Retain or Delete
                  rule: self.lowerAscii() in ["retain", "delete"]
              establishedAt:
                description: >-
                  When it first had a leader. From then on, Shoal never starts it empty, whatever
                  else is lost.
                format: date-time
                type: string
              leader:
                description: The leader's pod.
                maxLength: 63
                type: string
              members:
                default: 0
                description: How many members exist.
                format: int64
                maximum: 4294967295.0
                minimum: 0.0
                type: integer
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              readyMembers:
                default: 0
                description: How many of them serve clients.
                format: int64
                maximum: 4294967295.0
                minimum: 0.0
                type: integer
              release:
                description: The Release that it runs.
                maxLength: 253
                type: string
              version:
                description: The engine's exact version.
                maxLength: 16
                type: string
            type: object
        required:
        - spec
        title: Database
        type: object
        x-kubernetes-validations:
        - message: >-
            metadata.name must have at most 40 characters, since Services, pods and copies
            are named after it
          rule: size(self.metadata.name) <= 40
        - message: >-
            metadata.name must start with a letter and hold no dot, since Services are
            named after it
          rule: self.metadata.name.matches('^[a-z][-a-z0-9]*$')
    served: true
    storage: true
    subresources:
      scale:
        specReplicasPath: .spec.members
        statusReplicasPath: .status.members
      status: {}
