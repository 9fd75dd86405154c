# Generated from api-types. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: buckets.shoal.dev
spec:
  group: shoal.dev
  names:
    categories:
    - shoal
    kind: Bucket
    plural: buckets
    shortNames:
    - shbucket
    singular: bucket
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.namespace
      name: Namespace
      type: string
    - jsonPath: .spec.database
      name: Database
      type: string
    - jsonPath: .spec.objectStore
      name: Store
      type: string
    - jsonPath: .status.windows[-1:].from
      name: From
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].reason
      name: Status
      type: string
    - jsonPath: .spec.uid
      name: UID
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          One database's archive in one ObjectStore. It outlives the Database and its
          namespace until the retention has run out. Deleting it leaves the archive in the
          store. Written by controllers.
        properties:
          spec:
            description: The archive to keep, and the one to start from.
            properties:
              database:
                description: Its name.
                maxLength: 63
                pattern: ^[-a-z0-9]+$
                type: string
              namespace:
                description: The Database's namespace.
                maxLength: 63
                pattern: ^[-a-z0-9]+$
                type: string
              objectStore:
                description: >-
                  The ObjectStore; absent for a database that only starts from an archive, and
                  keeps none.
                maxLength: 253
                type: string
              origin:
                description: A digest of the Database's `source`.
                maxLength: 64
                type: string
              released:
                description: >-
                  The Database was deleted with its volumes, so another of its name may start
                  empty.
                type: boolean
              retention:
                description: How far back the database can be restored, and how long the archive outlives it.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a length of time with its unit, such as 2s, 10m, 1h30m or 14d
                  rule: self.matches(r'(?i)^(\d{1,4}(\.\d)? ?(s|sec|m|min|h|d) ?|\d{1,12} ?(ms|s) ?)+$')
              source:
                description: The archive that the database starts from, until it has started.
                properties:
                  database:
                    description: The name of the Database that wrote it.
                    maxLength: 253
                    pattern: ^[-.a-z0-9]+$
                    type: string
                  goal:
                    description: How far to restore.
                    properties:
                      point:
                        description: Where a Backup ended.
                        properties:
                          line:
                            description: The line of the archive. Each restore in place begins another.
                            maxLength: 63
                            pattern: ^[a-z0-9-]+\.[0-9a-f]+$
                            type: string
                          position:
                            description: The end of the log in that line.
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
                        required:
                        - line
                        - position
                        type: object
                      time:
                        description: The last moment whose commits are restored.
                        format: date-time
                        type: string
                    type: object
                  objectStore:
                    description: The ObjectStore that has it.
                    maxLength: 253
                    type: string
                  uid:
                    description: That Database's UID; the last of its name when left out.
                    maxLength: 64
                    type: string
                required:
                - database
                - goal
                - objectStore
                type: object
              uid:
                description: Its UID, which names the archive.
                maxLength: 64
                pattern: ^[-a-z0-9]+$
                type: string
            required:
            - database
            - namespace
            - retention
            - uid
            type: object
            x-kubernetes-validations:
            - message: a Bucket never changes hands
              rule: >-
                self.__namespace__ == oldSelf.__namespace__ && self.database ==
                oldSelf.database && self.uid == oldSelf.uid
          status:
            default:
              observedGeneration: -1
            description: What the store holds.
            properties:
              closedAt:
                description: Since when no Database has written to it.
                format: date-time
                type: string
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
              covered:
                description: The latest line, if a base backup and unbroken log lead to its end.
                maxLength: 63
                pattern: ^[a-z0-9-]+\.[0-9a-f]+$
                type: string
              gapSeen:
                description: The leader's last report of a gap that `windows` takes into account.
                format: date-time
                type: string
              lastWrittenAt:
                description: >-
                  When the archive was last written to, if that was after `closedAt`. The
                  retention then counts from this time.
                format: date-time
                type: string
              lookup:
                description: What a database that has yet to start needs to know.
                properties:
                  predecessor:
                    description: The archive of an earlier Database of the same namespace and name.
                    properties:
                      inherited:
                        description: It comes from a cluster in the ObjectStore's `recoverFrom`.
                        type: boolean
                      origin:
                        description: A digest of its `source`.
                        maxLength: 64
                        type: string
                      rival:
                        description: The UID of another of the same name, which ran at the same time.
                        maxLength: 64
                        type: string
                      uid:
                        description: That Database's UID.
                        maxLength: 64
                        type: string
                      window:
                        description: The latest that can be restored of it.
                        properties:
                          from:
                            description: The earliest such moment.
                            format: date-time
                            type: string
                          until:
                            description: >-
                              Every commit before this moment is archived. It stands still while nothing is
                              written.
                            format: date-time
                            type: string
                        required:
                        - from
                        - until
                        type: object
                    required:
                    - uid
                    type: object
                  refusal:
                    description: Why it leads to nothing.
                    maxLength: 2048
                    type: string
                  source:
                    description: What `spec.source` leads to.
                    properties:
                      engine:
                        description: The engine that wrote it.
                        maxLength: 32
                        type: string
                        x-kubernetes-validations:
                        - message: must be PostgreSQL or Valkey or Redis or MongoDB
                          rule: self.lowerAscii() in ["postgresql", "valkey", "redis", "mongodb"]
                      memory:
                        description: >-
                          The bytes of memory that the data took, for an engine that holds all of it in
                          memory.
                        format: int64
                        minimum: 0.0
                        type: integer
                      size:
                        description: The bytes of data in its base backup.
                        format: int64
                        minimum: 0.0
                        type: integer
                      uid:
                        description: The UID of the Database that wrote it.
                        maxLength: 64
                        type: string
                      version:
                        description: That engine's version.
                        maxLength: 16
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: must be a version such as "17" or "17.10"
                          rule: "type(self) == int ? self > 0 : self.matches(r'^\\d{1,4}(\\.\\d{1,4}){0,2}$')"
                    required:
                    - engine
                    - size
                    - uid
                    - version
                    type: object
                type: object
              namespaceUid:
                description: The UID of the namespace that owns the archive, as recorded in the store.
                maxLength: 64
                type: string
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              windows:
                description: What can be restored, latest first, as last read from the store.
                items:
                  description: A stretch of time to any moment of which a database can be restored.
                  properties:
                    from:
                      description: The earliest such moment.
                      format: date-time
                      type: string
                    until:
                      description: >-
                        Every commit before this moment is archived. It stands still while nothing is
                        written.
                      format: date-time
                      type: string
                  required:
                  - from
                  - until
                  type: object
                maxItems: 16
                type: array
            type: object
        required:
        - spec
        title: Bucket
        type: object
    served: true
    storage: true
    subresources:
      status: {}
