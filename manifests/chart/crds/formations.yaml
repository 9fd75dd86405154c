# Generated from api-types. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: formations.shoal.dev
spec:
  group: shoal.dev
  names:
    categories:
    - shoal
    kind: Formation
    plural: formations
    shortNames:
    - shform
    singular: formation
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.release
      name: Release
      type: string
    - jsonPath: .spec.members
      name: Members
      type: integer
    - jsonPath: .spec.durability
      name: Durability
      type: string
    - jsonPath: .status.operation.name
      name: Operation
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A Database, its Plan and its Release, resolved. Written by controllers.
        properties:
          spec:
            description: Everything that the other controllers need to know about one database.
            properties:
              allow:
                description: Who may connect.
                items:
                  description: "Some clients: an address range, or pods."
                  properties:
                    cidr:
                      description: An IPv4 or IPv6 range such as 192.0.2.0/24, or one address.
                      maxLength: 49
                      type: string
                      x-kubernetes-validations:
                      - message: must be an address range such as 192.0.2.0/24 or 2001:db8::/32, or one address
                        rule: isCIDR(self) || isIP(self)
                    namespaceSelector:
                      description: The pods of the namespaces with these labels.
                      properties:
                        matchExpressions:
                          description: Further demands, which must all hold.
                          items:
                            description: A demand on one label.
                            properties:
                              key:
                                description: The label.
                                maxLength: 317
                                minLength: 1
                                type: string
                              operator:
                                description: In, NotIn, Exists or DoesNotExist.
                                maxLength: 32
                                type: string
                                x-kubernetes-validations:
                                - message: must be In or NotIn or Exists or DoesNotExist
                                  rule: self.lowerAscii() in ["in", "notin", "exists", "doesnotexist"]
                              values:
                                description: The values for In and NotIn.
                                items:
                                  maxLength: 63
                                  type: string
                                maxItems: 64
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                            x-kubernetes-validations:
                            - message: In and NotIn need values, and Exists and DoesNotExist take none
                              rule: >-
                                (self.operator.lowerAscii() in ['in', 'notin']) == (has(self.values) &&
                                size(self.values) > 0)
                          maxItems: 16
                          type: array
                        matchLabels:
                          additionalProperties:
                            maxLength: 4096
                            type: string
                          description: "Labels that must all be there: up to 64."
                          maxProperties: 64
                          type: object
                      type: object
                    podSelector:
                      description: "The pods with these labels: of this namespace, or of those that `namespaceSelector` picks."
                      properties:
                        matchExpressions:
                          description: Further demands, which must all hold.
                          items:
                            description: A demand on one label.
                            properties:
                              key:
                                description: The label.
                                maxLength: 317
                                minLength: 1
                                type: string
                              operator:
                                description: In, NotIn, Exists or DoesNotExist.
                                maxLength: 32
                                type: string
                                x-kubernetes-validations:
                                - message: must be In or NotIn or Exists or DoesNotExist
                                  rule: self.lowerAscii() in ["in", "notin", "exists", "doesnotexist"]
                              values:
                                description: The values for In and NotIn.
                                items:
                                  maxLength: 63
                                  type: string
                                maxItems: 64
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                            x-kubernetes-validations:
                            - message: In and NotIn need values, and Exists and DoesNotExist take none
                              rule: >-
                                (self.operator.lowerAscii() in ['in', 'notin']) == (has(self.values) &&
                                size(self.values) > 0)
                          maxItems: 16
                          type: array
                        matchLabels:
                          additionalProperties:
                            maxLength: 4096
                            type: string
                          description: "Labels that must all be there: up to 64."
                          maxProperties: 64
                          type: object
                      type: object
                  type: object
                  x-kubernetes-validations:
                  - message: "set either cidr, or podSelector, namespaceSelector or both; `podSelector: {}` is every pod of this namespace"
                    rule: has(self.cidr) != (has(self.podSelector) || has(self.namespaceSelector))
                maxItems: 128
                type: array
              allowAdminUsers:
                description: "Whether a User may get `access: Admin`."
                type: boolean
              archive:
                description: How it is backed up; absent if it is not.
                properties:
                  delay:
                    description: How long a commit may wait to be archived.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a length of time with its unit, such as 2s, 10m, 1h30m or 14d
                      rule: self.matches(r'(?i)^(\d{1,4}(\.\d)? ?(s|sec|m|min|h|d) ?|\d{1,12} ?(ms|s) ?)+$')
                  drillSchedule:
                    description: When they are tested.
                    maxLength: 128
                    type: string
                  drillTimeout:
                    description: How long a test may take.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a length of time with its unit, such as 2s, 10m, 1h30m or 14d
                      rule: self.matches(r'(?i)^(\d{1,4}(\.\d)? ?(s|sec|m|min|h|d) ?|\d{1,12} ?(ms|s) ?)+$')
                  finalBackup:
                    description: >-
                      How long a deletion waits for a final backup that makes no progress; absent
                      where none is taken.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a length of time with its unit, such as 2s, 10m, 1h30m or 14d
                      rule: self.matches(r'(?i)^(\d{1,4}(\.\d)? ?(s|sec|m|min|h|d) ?|\d{1,12} ?(ms|s) ?)+$')
                  objectStore:
                    description: The ObjectStore.
                    maxLength: 253
                    type: string
                  retention:
                    description: How far back it can be restored.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a length of time with its unit, such as 2s, 10m, 1h30m or 14d
                      rule: self.matches(r'(?i)^(\d{1,4}(\.\d)? ?(s|sec|m|min|h|d) ?|\d{1,12} ?(ms|s) ?)+$')
                  schedule:
                    description: When backups are taken.
                    maxLength: 128
                    type: string
                  timeZone:
                    description: The time zone of both schedules.
                    maxLength: 64
                    type: string
                required:
                - delay
                - drillSchedule
                - drillTimeout
                - objectStore
                - retention
                - schedule
                - timeZone
                type: object
              bucket:
                description: The Bucket that it is archived to, or starts from.
                maxLength: 253
                type: string
              certificates:
                description: Where its certificate comes from.
                properties:
                  issuerRef:
                    description: >-
                      A cert-manager issuer, in place of an authority for each database. Its Secrets
                      must have `ca.crt`.
                    properties:
                      group:
                        description: Its API group; cert-manager.io when left out.
                        maxLength: 253
                        minLength: 1
                        type: string
                      kind:
                        description: >-
                          Its kind; ClusterIssuer when left out. An Issuer is looked for in each
                          database's namespace.
                        maxLength: 63
                        minLength: 1
                        type: string
                      name:
                        description: Its name.
                        maxLength: 253
                        minLength: 1
                        type: string
                    required:
                    - name
                    type: object
                  lifetime:
                    description: "How long a certificate lasts: 30s to 825d, and 365d when left out. It is renewed after two thirds of that."
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a length of time with its unit, such as 2s, 10m, 1h30m or 14d
                      rule: self.matches(r'(?i)^(\d{1,4}(\.\d)? ?(s|sec|m|min|h|d) ?|\d{1,12} ?(ms|s) ?)+$')
                  trustDelay:
                    description: "How long clients get to learn of a new authority from their Secret before it is used: up to 365d, and 10m when left out."
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a length of time with its unit, such as 2s, 10m, 1h30m or 14d
                      rule: self.matches(r'(?i)^(\d{1,4}(\.\d)? ?(s|sec|m|min|h|d) ?|\d{1,12} ?(ms|s) ?)+$')
                type: object
              defaults:
                description: That Plan's defaults when the database joined it.
                properties:
                  allow:
                    description: >-
                      Who may connect; no one when empty. When left out, the pods of this namespace
                      and the manager's `--default-allow`.
                    items:
                      description: "Some clients: an address range, or pods."
                      properties:
                        cidr:
                          description: An IPv4 or IPv6 range such as 192.0.2.0/24, or one address.
                          maxLength: 49
                          type: string
                          x-kubernetes-validations:
                          - message: must be an address range such as 192.0.2.0/24 or 2001:db8::/32, or one address
                            rule: isCIDR(self) || isIP(self)
                        namespaceSelector:
                          description: The pods of the namespaces with these labels.
                          properties:
                            matchExpressions:
                              description: Further demands, which must all hold.
                              items:
                                description: A demand on one label.
                                properties:
                                  key:
                                    description: The label.
                                    maxLength: 317
                                    minLength: 1
                                    type: string
                                  operator:
                                    description: In, NotIn, Exists or DoesNotExist.
                                    maxLength: 32
                                    type: string
                                    x-kubernetes-validations:
                                    - message: must be In or NotIn or Exists or DoesNotExist
                                      rule: self.lowerAscii() in ["in", "notin", "exists", "doesnotexist"]
                                  values:
                                    description: The values for In and NotIn.
                                    items:
                                      maxLength: 63
                                      type: string
                                    maxItems: 64
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                                x-kubernetes-validations:
                                - message: In and NotIn need values, and Exists and DoesNotExist take none
                                  rule: >-
                                    (self.operator.lowerAscii() in ['in', 'notin']) == (has(self.values) &&
                                    size(self.values) > 0)
                              maxItems: 16
                              type: array
                            matchLabels:
                              additionalProperties:
                                maxLength: 4096
                                type: string
                              description: "Labels that must all be there: up to 64."
                              maxProperties: 64
                              type: object
                          type: object
                        podSelector:
                          description: "The pods with these labels: of this namespace, or of those that `namespaceSelector` picks."
                          properties:
                            matchExpressions:
                              description: Further demands, which must all hold.
                              items:
                                description: A demand on one label.
                                properties:
                                  key:
                                    description: The label.
                                    maxLength: 317
                                    minLength: 1
                                    type: string
                                  operator:
                                    description: In, NotIn, Exists or DoesNotExist.
                                    maxLength: 32
                                    type: string
                                    x-kubernetes-validations:
                                    - message: must be In or NotIn or Exists or DoesNotExist
                                      rule: self.lowerAscii() in ["in", "notin", "exists", "doesnotexist"]
                                  values:
                                    description: The values for In and NotIn.
                                    items:
                                      maxLength: 63
                                      type: string
                                    maxItems: 64
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                                x-kubernetes-validations:
                                - message: In and NotIn need values, and Exists and DoesNotExist take none
                                  rule: >-
                                    (self.operator.lowerAscii() in ['in', 'notin']) == (has(self.values) &&
                                    size(self.values) > 0)
                              maxItems: 16
                              type: array
                            matchLabels:
                              additionalProperties:
                                maxLength: 4096
                                type: string
                              description: "Labels that must all be there: up to 64."
                              maxProperties: 64
                              type: object
                          type: object
                      type: object
                      x-kubernetes-validations:
                      - message: "set either cidr, or podSelector, namespaceSelector or both; `podSelector: {}` is every pod of this namespace"
                        rule: has(self.cidr) != (has(self.podSelector) || has(self.namespaceSelector))
                    maxItems: 128
                    type: array
                  backups:
                    description: >-
                      When backups are taken and how long they are kept, where the Plan has an
                      ObjectStore.
                    properties:
                      retention:
                        description: "How far back the database can be restored, and how long its archive outlives it: 1s to 3650d, and 30d when left out."
                        maxLength: 32
                        type: string
                        x-kubernetes-validations:
                        - message: must be a length of time with its unit, such as 2s, 10m, 1h30m or 14d
                          rule: self.matches(r'(?i)^(\d{1,4}(\.\d)? ?(s|sec|m|min|h|d) ?|\d{1,12} ?(ms|s) ?)+$')
                      schedule:
                        description: "When base backups are taken: five cron fields such as \"0 3 * * *\", or @hourly, @daily, @weekly or @monthly for a time of Shoal's choosing, or never; @daily when left out. The log is archived all the time."
                        maxLength: 128
                        type: string
                        x-kubernetes-validations:
                        - message: >-
                            must be five cron fields such as "0 3 * * *", or @hourly, @daily, @weekly,
                            @monthly or never
                          rule: >-
                            self.matches(r'(?i)^\s*(never|@?(hourly|daily|weekly|monthly)|(\S+\s+){4}\S+)\s*$')
                    type: object
                  databases:
                    description: >-
                      The logical databases; one, `app`, when left out. The Secret `<name>-app` is
                      for the first, and stays with it while it is listed. Taking one off the list drops
                      no data.
                    items:
                      description: One logical database.
                      properties:
                        drop:
                          description: Destroys it with all its data, once. Only taking it off the list does not.
                          type: boolean
                        encoding:
                          description: Its encoding; UTF8 when left out. Fixed once it exists.
                          maxLength: 32
                          minLength: 1
                          type: string
                        extensions:
                          description: Extensions to install. Taking one off the list leaves it installed.
                          items:
                            maxLength: 63
                            minLength: 1
                            type: string
                          maxItems: 64
                          type: array
                        locale:
                          description: >-
                            The order of its text, such as de-DE or en_US.UTF-8; by code point when left
                            out. Fixed once it exists.
                          maxLength: 128
                          minLength: 1
                          pattern: ^[a-zA-Z][-_.a-zA-Z0-9]*$
                          type: string
                        name:
                          description: Its name, of at most 63 bytes. Letter case counts.
                          maxLength: 63
                          minLength: 1
                          type: string
                        owner:
                          description: >-
                            The role that owns it; one of its own name when left out. Only the first
                            database's owner can log in, and the others act through Users. Fixed once it exists.
                          maxLength: 63
                          minLength: 1
                          type: string
                      required:
                      - name
                      type: object
                    maxItems: 128
                    type: array
                  deletionPolicy:
                    description: >-
                      What deleting the Database does to its volumes. Retain, the default, keeps them
                      for a Database of the same name to take back. Delete destroys them.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be Retain or Delete
                      rule: self.lowerAscii() in ["retain", "delete"]
                  deletionProtection:
                    description: Refuses to delete the Database, or its namespace, until this is set to false.
                    type: boolean
                  maintenanceWindow:
                    description: >-
                      When changes that need a restart or new members may begin; at once when left
                      out.
                    properties:
                      duration:
                        description: "For how long it stays open: 1m to 7d. Work that has begun goes on after that."
                        maxLength: 32
                        type: string
                        x-kubernetes-validations:
                        - message: must be a length of time with its unit, such as 2s, 10m, 1h30m or 14d
                          rule: self.matches(r'(?i)^(\d{1,4}(\.\d)? ?(s|sec|m|min|h|d) ?|\d{1,12} ?(ms|s) ?)+$')
                      start:
                        description: "When it opens, in `timeZone`: five cron fields such as \"0 2 * * SUN\", or a word as for backups."
                        maxLength: 128
                        type: string
                        x-kubernetes-validations:
                        - message: >-
                            must be five cron fields such as "0 3 * * *", or @hourly, @daily, @weekly,
                            @monthly or never
                          rule: >-
                            self.matches(r'(?i)^\s*(never|@?(hourly|daily|weekly|monthly)|(\S+\s+){4}\S+)\s*$')
                    required:
                    - duration
                    - start
                    type: object
                  members:
                    description: "How many servers hold the data: one leader, and the rest replicas. Three, on three nodes, survive the loss of one."
                    format: int32
                    maximum: 7.0
                    minimum: 1.0
                    type: integer
                  parameters:
                    additionalProperties:
                      maxLength: 1024
                      x-kubernetes-preserve-unknown-fields: true
                    description: "Up to 256 settings of the engine's, such as `work_mem: 16MB`, among those that the Plan allows."
                    maxProperties: 256
                    type: object
                  pooler:
                    description: A connection pooler, behind the Service `<name>-pooled`.
                    properties:
                      instances:
                        description: How many pods it has; two when left out, or one beside a single member.
                        format: int32
                        maximum: 8.0
                        minimum: 1.0
                        type: integer
                      maxClients:
                        description: The clients that each pod takes; 1000 when left out.
                        format: int32
                        maximum: 10000.0
                        minimum: 1.0
                        type: integer
                      mode:
                        description: >-
                          Transaction, the default, carries clients and their settings across planned
                          changes of leader. Session cannot, but supports LISTEN, session-level advisory
                          locks, and temporary tables that outlast a transaction.
                        maxLength: 32
                        type: string
                        x-kubernetes-validations:
                        - message: must be Transaction or Session
                          rule: self.lowerAscii() in ["transaction", "session"]
                      poolSize:
                        description: >-
                          The server connections that each pod keeps for each user and logical database;
                          20 when left out.
                        format: int32
                        maximum: 1000.0
                        minimum: 1.0
                        type: integer
                    type: object
                  resources:
                    description: >-
                      Processors and memory of each member. The engine's settings follow from them. A
                      change is made in place where the node can, and by new pods otherwise.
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
                  service:
                    description: >-
                      The type and annotations of the Service `<name>-rw`, and further names for the
                      certificate.
                    properties:
                      annotations:
                        additionalProperties:
                          maxLength: 4096
                          type: string
                        description: Up to 64 annotations, as for a load balancer.
                        maxProperties: 64
                        type: object
                      dnsNames:
                        description: Further names for the certificate, such as db.example.com or *.db.example.com.
                        items:
                          maxLength: 253
                          pattern: >-
                            ^(\*\.)?([a-zA-Z0-9]([-a-zA-Z0-9]{0,61}[a-zA-Z0-9])?\.)*[a-zA-Z]([-a-zA-Z0-9]{0,61}[a-zA-Z0-9])?\.?$
                          type: string
                        maxItems: 48
                        type: array
                      pooled:
                        description: The type and annotations of `<name>-pooled`.
                        properties:
                          annotations:
                            additionalProperties:
                              maxLength: 4096
                              type: string
                            description: Up to 64 annotations, as for a load balancer.
                            maxProperties: 64
                            type: object
                          type:
                            description: >-
                              ClusterIP, the default, NodePort or LoadBalancer. Clients from outside need a
                              `cidr` in `allow`.
                            maxLength: 32
                            type: string
                            x-kubernetes-validations:
                            - message: must be ClusterIP or NodePort or LoadBalancer
                              rule: self.lowerAscii() in ["clusterip", "nodeport", "loadbalancer"]
                        type: object
                      readOnly:
                        description: The type and annotations of `<name>-ro`.
                        properties:
                          annotations:
                            additionalProperties:
                              maxLength: 4096
                              type: string
                            description: Up to 64 annotations, as for a load balancer.
                            maxProperties: 64
                            type: object
                          type:
                            description: >-
                              ClusterIP, the default, NodePort or LoadBalancer. Clients from outside need a
                              `cidr` in `allow`.
                            maxLength: 32
                            type: string
                            x-kubernetes-validations:
                            - message: must be ClusterIP or NodePort or LoadBalancer
                              rule: self.lowerAscii() in ["clusterip", "nodeport", "loadbalancer"]
                        type: object
                      type:
                        description: >-
                          ClusterIP, the default, NodePort or LoadBalancer. Clients from outside need a
                          `cidr` in `allow`.
                        maxLength: 32
                        type: string
                        x-kubernetes-validations:
                        - message: must be ClusterIP or NodePort or LoadBalancer
                          rule: self.lowerAscii() in ["clusterip", "nodeport", "loadbalancer"]
                    type: object
                  storage:
                    description: The volume of each member.
                    properties:
                      className:
                        description: >-
                          Its StorageClass; the cluster's default when left out. A change replaces the
                          members one at a time.
                        maxLength: 253
                        minLength: 1
                        type: string
                      maxSize:
                        description: "Lets it grow by itself up to this size: by half, whenever four fifths are in use."
                        maxLength: 20
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: must be a size such as 512Mi or 10Gi
                          rule: "type(self) == int ? self >= 0 : self.matches(r'(?i)^(\\d{1,7}(\\.\\d+)? ?[kmgt]i?b?|\\d{1,19})$')"
                      size:
                        description: >-
                          Its size, such as 10Gi. It grows online, or by new members where the storage
                          class cannot grow, and never shrinks.
                        maxLength: 20
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: must be a size such as 512Mi or 10Gi
                          rule: "type(self) == int ? self >= 0 : self.matches(r'(?i)^(\\d{1,7}(\\.\\d+)? ?[kmgt]i?b?|\\d{1,19})$')"
                    type: object
                  timeZone:
                    description: The time zone of its schedules, such as Europe/Berlin; UTC when left out.
                    maxLength: 64
                    pattern: ^[-+_/a-zA-Z0-9]+$
                    type: string
                  version:
                    description: "The engine's version: a major such as \"17\", or an exact one such as \"17.10\" (in quotes). A new database gets the first of its Plan's Releases that matches. Raising the major version of one that runs upgrades it, and it never falls."
                    maxLength: 16
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a version such as "17" or "17.10"
                      rule: "type(self) == int ? self > 0 : self.matches(r'^\\d{1,4}(\\.\\d{1,4}){0,2}$')"
                type: object
              durability:
                description: "Strict or Preferred: whether commits wait for missing replicas."
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be Strict or Preferred
                  rule: self.lowerAscii() in ["strict", "preferred"]
              established:
                description: Whether the database has ever had a leader. If so, no member may start it empty.
                type: boolean
              firewalled:
                description: >-
                  Whether it has a Firewall. One from before firewalls has none until it is given
                  an `allow`.
                type: boolean
              hibernate:
                description: Whether it is to have no pods.
                type: boolean
              maintenance:
                description: When changes may disturb it.
                properties:
                  duration:
                    description: "For how long it stays open: 1m to 7d. Work that has begun goes on after that."
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a length of time with its unit, such as 2s, 10m, 1h30m or 14d
                      rule: self.matches(r'(?i)^(\d{1,4}(\.\d)? ?(s|sec|m|min|h|d) ?|\d{1,12} ?(ms|s) ?)+$')
                  start:
                    description: "When it opens, in `timeZone`: five cron fields such as \"0 2 * * SUN\", or a word as for backups."
                    maxLength: 128
                    type: string
                    x-kubernetes-validations:
                    - message: >-
                        must be five cron fields such as "0 3 * * *", or @hourly, @daily, @weekly,
                        @monthly or never
                      rule: >-
                        self.matches(r'(?i)^\s*(never|@?(hourly|daily|weekly|monthly)|(\S+\s+){4}\S+)\s*$')
                  timeZone:
                    description: The zone of `start`.
                    maxLength: 64
                    type: string
                required:
                - duration
                - start
                - timeZone
                type: object
              maxStorageSize:
                description: The size that its volumes may grow to by themselves.
                maxLength: 20
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be a size such as 512Mi or 10Gi
                  rule: "type(self) == int ? self >= 0 : self.matches(r'(?i)^(\\d{1,7}(\\.\\d+)? ?[kmgt]i?b?|\\d{1,19})$')"
              members:
                description: How many members there are to be.
                format: int32
                maximum: 7.0
                minimum: 1.0
                type: integer
              onDrain:
                description: What a drain does if it cannot spare a member.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be Move or Stop
                  rule: self.lowerAscii() in ["move", "stop"]
              origin:
                description: A digest of the Database's `source`, which its claims carry.
                maxLength: 64
                type: string
              passwordSecret:
                description: The Secret with the tenant's own password.
                maxLength: 253
                type: string
              plan:
                description: The Plan that this was resolved against.
                maxLength: 253
                type: string
              pool:
                description: Its pooler.
                properties:
                  agentImage:
                    description: The same for the image that its agent is copied from.
                    maxLength: 512
                    type: string
                  image:
                    description: The pooler's image, which it keeps until a Rollout brings a new agent.
                    maxLength: 512
                    type: string
                  instances:
                    description: How many pods it has.
                    format: int32
                    maximum: 255.0
                    minimum: 0.0
                    type: integer
                  maxClients:
                    description: The clients of each.
                    format: int32
                    maximum: 65535.0
                    minimum: 0.0
                    type: integer
                  mode:
                    description: Transaction or Session.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be Transaction or Session
                      rule: self.lowerAscii() in ["transaction", "session"]
                  poolSize:
                    description: The server connections of each, for each user and logical database.
                    format: int32
                    maximum: 65535.0
                    minimum: 0.0
                    type: integer
                required:
                - agentImage
                - image
                - instances
                - maxClients
                - mode
                - poolSize
                type: object
              release:
                description: The Release that the database runs.
                maxLength: 253
                type: string
              replaceAfter:
                description: How long a member's node may stay dead before the member is replaced.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a length of time with its unit, such as 2s, 10m, 1h30m or 14d
                  rule: self.matches(r'(?i)^(\d{1,4}(\.\d)? ?(s|sec|m|min|h|d) ?|\d{1,12} ?(ms|s) ?)+$')
              restore:
                description: "Until it is established: the archive that it starts from."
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
              service:
                description: How its Services are offered.
                properties:
                  annotations:
                    additionalProperties:
                      maxLength: 4096
                      type: string
                    description: Up to 64 annotations, as for a load balancer.
                    maxProperties: 64
                    type: object
                  dnsNames:
                    description: Further names for the certificate, such as db.example.com or *.db.example.com.
                    items:
                      maxLength: 253
                      pattern: >-
                        ^(\*\.)?([a-zA-Z0-9]([-a-zA-Z0-9]{0,61}[a-zA-Z0-9])?\.)*[a-zA-Z]([-a-zA-Z0-9]{0,61}[a-zA-Z0-9])?\.?$
                      type: string
                    maxItems: 48
                    type: array
                  pooled:
                    description: The type and annotations of `<name>-pooled`.
                    properties:
                      annotations:
                        additionalProperties:
                          maxLength: 4096
                          type: string
                        description: Up to 64 annotations, as for a load balancer.
                        maxProperties: 64
                        type: object
                      type:
                        description: >-
                          ClusterIP, the default, NodePort or LoadBalancer. Clients from outside need a
                          `cidr` in `allow`.
                        maxLength: 32
                        type: string
                        x-kubernetes-validations:
                        - message: must be ClusterIP or NodePort or LoadBalancer
                          rule: self.lowerAscii() in ["clusterip", "nodeport", "loadbalancer"]
                    type: object
                  readOnly:
                    description: The type and annotations of `<name>-ro`.
                    properties:
                      annotations:
                        additionalProperties:
                          maxLength: 4096
                          type: string
                        description: Up to 64 annotations, as for a load balancer.
                        maxProperties: 64
                        type: object
                      type:
                        description: >-
                          ClusterIP, the default, NodePort or LoadBalancer. Clients from outside need a
                          `cidr` in `allow`.
                        maxLength: 32
                        type: string
                        x-kubernetes-validations:
                        - message: must be ClusterIP or NodePort or LoadBalancer
                          rule: self.lowerAscii() in ["clusterip", "nodeport", "loadbalancer"]
                    type: object
                  type:
                    description: >-
                      ClusterIP, the default, NodePort or LoadBalancer. Clients from outside need a
                      `cidr` in `allow`.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be ClusterIP or NodePort or LoadBalancer
                      rule: self.lowerAscii() in ["clusterip", "nodeport", "loadbalancer"]
                type: object
              setup:
                description: What its agents set up inside the engine.
                properties:
                  compatibility:
                    description: >-
                      The version whose features the engine may use. It rises only once every member
                      runs that version.
                    maxLength: 16
                    type: string
                  databases:
                    description: The logical databases; only `app` when empty.
                    items:
                      description: One logical database.
                      properties:
                        drop:
                          description: Destroys it with all its data, once. Only taking it off the list does not.
                          type: boolean
                        encoding:
                          description: Its encoding; UTF8 when left out. Fixed once it exists.
                          maxLength: 32
                          minLength: 1
                          type: string
                        extensions:
                          description: Extensions to install. Taking one off the list leaves it installed.
                          items:
                            maxLength: 63
                            minLength: 1
                            type: string
                          maxItems: 64
                          type: array
                        locale:
                          description: >-
                            The order of its text, such as de-DE or en_US.UTF-8; by code point when left
                            out. Fixed once it exists.
                          maxLength: 128
                          minLength: 1
                          pattern: ^[a-zA-Z][-_.a-zA-Z0-9]*$
                          type: string
                        name:
                          description: Its name, of at most 63 bytes. Letter case counts.
                          maxLength: 63
                          minLength: 1
                          type: string
                        owner:
                          description: >-
                            The role that owns it; one of its own name when left out. Only the first
                            database's owner can log in, and the others act through Users. Fixed once it exists.
                          maxLength: 63
                          minLength: 1
                          type: string
                      required:
                      - name
                      type: object
                    maxItems: 128
                    type: array
                  hosts:
                    description: >-
                      The address ranges that the engine itself admits clients from; any when left
                      out.
                    items:
                      maxLength: 49
                      type: string
                    maxItems: 128
                    type: array
                  import:
                    description: The server to copy, until that is finished.
                    properties:
                      abandon:
                        description: >-
                          The Database is being deleted. Tells the agent to stop following, and to remove
                          its slots and its publication from the server.
                        type: boolean
                      extensions:
                        description: The extensions that the Plan allows; any when left out.
                        items:
                          maxLength: 63
                          type: string
                        maxItems: 256
                        type: array
                      follow:
                        description: Whether to stay in step.
                        type: boolean
                      id:
                        description: Tells what it makes at the source from what other imports do.
                        maxLength: 16
                        pattern: ^[0-9a-f]+$
                        type: string
                      secret:
                        description: The Secret that leads to the server.
                        maxLength: 253
                        type: string
                    required:
                    - follow
                    - id
                    - secret
                    type: object
                  parameters:
                    additionalProperties:
                      maxLength: 1024
                      x-kubernetes-preserve-unknown-fields: true
                    description: The engine's settings.
                    maxProperties: 256
                    type: object
                  plaintext:
                    description: Whether it admits clients without TLS.
                    type: boolean
                  revision:
                    description: A digest of `parameters`, `databases` and `compatibility`, where there are any.
                    maxLength: 64
                    type: string
                type: object
              template:
                description: What each member is made of.
                properties:
                  agentImage:
                    description: The image that the agent is copied from.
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
                      minLength: 1
                      type: string
                    maxItems: 256
                    type: array
                  image:
                    description: Its image.
                    maxLength: 512
                    type: string
                  pods:
                    description: What the Plan adds to the pod.
                    properties:
                      annotations:
                        additionalProperties:
                          maxLength: 4096
                          type: string
                        description: Up to 64 further annotations.
                        maxProperties: 64
                        type: object
                      imagePullSecrets:
                        description: Secrets in each database's namespace to pull the images with.
                        items:
                          description: Names another object of the same namespace.
                          properties:
                            name:
                              description: The object's name.
                              maxLength: 253
                              minLength: 1
                              type: string
                          required:
                          - name
                          type: object
                        maxItems: 16
                        type: array
                      labels:
                        additionalProperties:
                          maxLength: 4096
                          type: string
                        description: Up to 64 further labels. Shoal's own take precedence.
                        maxProperties: 64
                        type: object
                      nodeSelector:
                        additionalProperties:
                          maxLength: 4096
                          type: string
                        description: >-
                          Up to 64 labels that their nodes must have. A member keeps those that it was
                          placed by, since its volume may be tied to its node.
                        maxProperties: 64
                        type: object
                      priorityClassName:
                        description: Their PriorityClass.
                        maxLength: 253
                        minLength: 1
                        type: string
                      spread:
                        description: >-
                          Nodes or Zones makes a new member wait until it can be placed evenly over
                          those. Preferred, the default, does so where it can.
                        maxLength: 32
                        type: string
                        x-kubernetes-validations:
                        - message: must be Preferred or Nodes or Zones
                          rule: self.lowerAscii() in ["preferred", "nodes", "zones"]
                      tolerations:
                        description: The taints that they tolerate. A member that is placed loses none.
                        items:
                          description: A toleration, as on a pod.
                          properties:
                            effect:
                              description: NoSchedule, PreferNoSchedule or NoExecute; any when left out.
                              maxLength: 32
                              type: string
                              x-kubernetes-validations:
                              - message: must be NoSchedule or PreferNoSchedule or NoExecute
                                rule: self.lowerAscii() in ["noschedule", "prefernoschedule", "noexecute"]
                            key:
                              description: The taint's key; any when left out.
                              maxLength: 317
                              minLength: 1
                              type: string
                            operator:
                              description: Equal, the default, or Exists.
                              maxLength: 32
                              type: string
                              x-kubernetes-validations:
                              - message: must be Equal or Exists
                                rule: self.lowerAscii() in ["equal", "exists"]
                            tolerationSeconds:
                              description: For how long a NoExecute taint is tolerated.
                              format: int64
                              type: integer
                            value:
                              description: The taint's value.
                              maxLength: 63
                              type: string
                          type: object
                          x-kubernetes-validations:
                          - message: Exists takes no value, and Equal needs a key
                            rule: "has(self.operator) && self.operator.lowerAscii() == 'exists' ? !has(self.value) || self.value == '' : has(self.key)"
                          - message: tolerationSeconds needs the effect NoExecute
                            rule: "!has(self.tolerationSeconds) || has(self.effect) && self.effect.lowerAscii() == 'noexecute'"
                        maxItems: 64
                        type: array
                    type: object
                  preload:
                    description: The libraries to load at each start.
                    items:
                      maxLength: 63
                      minLength: 1
                      pattern: ^[a-zA-Z0-9][-_.a-zA-Z0-9]*$
                      type: string
                    maxItems: 32
                    type: array
                  resources:
                    description: Processors and memory.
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
                  runAsUser:
                    description: The user and group that the pod runs as.
                    format: int64
                    maximum: 2147483647.0
                    minimum: 1.0
                    type: integer
                  storageClassName:
                    description: Its StorageClass; the cluster's default when left out.
                    maxLength: 253
                    type: string
                  storageSize:
                    description: The size of the volume.
                    maxLength: 20
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a size such as 512Mi or 10Gi
                      rule: "type(self) == int ? self >= 0 : self.matches(r'(?i)^(\\d{1,7}(\\.\\d+)? ?[kmgt]i?b?|\\d{1,19})$')"
                  throttle:
                    description: The limits on its disk.
                    properties:
                      bandwidth:
                        description: Bytes per second.
                        maxLength: 20
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: must be a size such as 512Mi or 10Gi
                          rule: "type(self) == int ? self >= 0 : self.matches(r'(?i)^(\\d{1,7}(\\.\\d+)? ?[kmgt]i?b?|\\d{1,19})$')"
                      iops:
                        description: Operations per second.
                        format: int64
                        maximum: 4294967295.0
                        minimum: 0.0
                        type: integer
                    type: object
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
                - resources
                - runAsUser
                - storageSize
                - version
                type: object
              tenantOperations:
                description: The jobs that are open to tenants; all when left out.
                items:
                  maxLength: 32
                  type: string
                  x-kubernetes-validations:
                  - message: >-
                      must be Switchover or Restart or Update or Move or Upgrade or Resync or Restore
                      or Recover
                    rule: >-
                      self.lowerAscii() in ["switchover", "restart", "update", "move", "upgrade",
                      "resync", "restore", "recover"]
                maxItems: 16
                type: array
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
              tlsSecret:
                description: The Secret with the tenant's own certificate.
                maxLength: 253
                type: string
              upgrade:
                description: The later major version that it is to be upgraded to.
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
            required:
            - defaults
            - durability
            - established
            - members
            - plan
            - release
            - replaceAfter
            - template
            - timing
            type: object
            x-kubernetes-validations:
            - message: the engine of a database never changes
              rule: self.template.engine == oldSelf.template.engine
            - message: an established database stays established
              rule: "!oldSelf.established || self.established"
          status:
            default:
              observedGeneration: -1
            description: >-
              How far the members have come. Other controllers add the conditions Routed,
              Scheduled, RestoreProven, UpToDate and Placed.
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
              drill:
                description: Where the drills stand.
                properties:
                  asked:
                    description: A digest of the Database's annotation `shoal.dev/drill` when one last began.
                    maxLength: 64
                    type: string
                  hadDamage:
                    description: Whether a drill before the last one found damage, and none has passed since.
                    type: boolean
                  last:
                    description: How the last one ended.
                    properties:
                      finishedAt:
                        description: When it ended.
                        format: date-time
                        type: string
                      message:
                        description: What was checked, or what went wrong.
                        maxLength: 2048
                        type: string
                      outcome:
                        description: "`Sound`, `Damaged`, or `Inconclusive` if a check could not run."
                        enum:
                        - Sound
                        - Damaged
                        - Inconclusive
                        type: string
                      passed:
                        description: Whether the backup restored, and the engine found the data sound.
                        type: boolean
                      took:
                        description: How long it took, from making the scratch member to the end of the check.
                        maxLength: 32
                        type: string
                        x-kubernetes-validations:
                        - message: must be a length of time with its unit, such as 2s, 10m, 1h30m or 14d
                          rule: self.matches(r'(?i)^(\d{1,4}(\.\d)? ?(s|sec|m|min|h|d) ?|\d{1,12} ?(ms|s) ?)+$')
                    required:
                    - finishedAt
                    - message
                    - passed
                    - took
                    type: object
                  queuedAt:
                    description: Its place in the fleet's queue, held until its scratch member is gone.
                    format: date-time
                    type: string
                  schedule:
                    description: When the next is due.
                    properties:
                      next:
                        description: When it is next due.
                        format: date-time
                        type: string
                      of:
                        description: The schedule and time zone that `next` follows from.
                        maxLength: 256
                        type: string
                    required:
                    - next
                    - of
                    type: object
                    x-kubernetes-map-type: atomic
                  startedAt:
                    description: When the turn of the drill under way came.
                    format: date-time
                    type: string
                type: object
                x-kubernetes-map-type: atomic
              lastOrdinal:
                description: The highest number that a member has had. Numbers are not used twice.
                format: int64
                maximum: 4294967295.0
                minimum: 0.0
                type: integer
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              operation:
                description: The one Operation that may disturb the database now.
                properties:
                  discard:
                    description: The copy to erase.
                    maxLength: 63
                    pattern: ^[a-z0-9-]+\.[0-9a-f]+$
                    type: string
                  flush:
                    description: Asks the leader to write out what it holds in memory, ahead of a pause.
                    format: date-time
                    type: string
                  handover:
                    description: Asks the leader of a term to hand over to a member.
                    properties:
                      member:
                        description: The member to lead.
                        maxLength: 63
                        type: string
                      term:
                        description: The term whose leader is to step down.
                        format: int64
                        maximum: 4294967295.0
                        minimum: 0.0
                        type: integer
                    required:
                    - member
                    - term
                    type: object
                  leaving:
                    description: The node that the member which is restarted or replaced must leave.
                    maxLength: 253
                    type: string
                  name:
                    description: The Operation's name.
                    maxLength: 253
                    type: string
                  pause:
                    description: Asks the pooler to hold its clients.
                    properties:
                      since:
                        description: When it was asked for, which tells it from every other.
                        format: date-time
                        type: string
                      term:
                        description: The term whose leader is about to stop.
                        format: int64
                        maximum: 4294967295.0
                        minimum: 0.0
                        type: integer
                    required:
                    - since
                    - term
                    type: object
                  pods:
                    description: The pods to replace.
                    items:
                      description: One pod to replace.
                      properties:
                        member:
                          description: Its member.
                          maxLength: 63
                          type: string
                        uid:
                          description: Its UID.
                          maxLength: 64
                          type: string
                      required:
                      - member
                      - uid
                      type: object
                    maxItems: 64
                    type: array
                  recovery:
                    description: Asks for this term to be called, and to get a leader however few vote in it.
                    format: int64
                    maximum: 4294967295.0
                    minimum: 0.0
                    type: integer
                  replacing:
                    description: >-
                      Asks for a new member, and for this one to go once that is up and this one does
                      not lead.
                    maxLength: 63
                    type: string
                  restarting:
                    description: The one of them whose turn it is.
                    maxLength: 63
                    type: string
                  restore:
                    description: Asks for a further member, restored from the archive.
                    properties:
                      givesUp:
                        default: false
                        description: Whether it gives up the members that are absent, as a `recover` does.
                        type: boolean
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
                      takesOver:
                        description: The restored copy, once it is to lead in place of the present data.
                        maxLength: 63
                        pattern: ^[a-z0-9-]+\.[0-9a-f]+$
                        type: string
                    required:
                    - goal
                    type: object
                  run:
                    description: The run of that member's engine which is to end, where its pod stays.
                    maxLength: 64
                    type: string
                  runAskedAt:
                    description: When that was asked for.
                    format: date-time
                    type: string
                  staging:
                    description: Asks for another build of the same major version.
                    properties:
                      adopt:
                        default: false
                        description: Asks for it to become the Formation's.
                        type: boolean
                      build:
                        description: The build.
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
                      heldBack:
                        description: The members that do not get it yet.
                        items:
                          maxLength: 63
                          type: string
                        maxItems: 64
                        type: array
                    required:
                    - build
                    type: object
                  uid:
                    description: Its UID.
                    maxLength: 64
                    type: string
                  upgrade:
                    description: Asks for a further member, which upgrades a copy of the data.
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
                      fence:
                        default: false
                        description: Asks that leader to stop, and for none but the upgraded copy to follow it.
                        type: boolean
                      term:
                        description: The term whose leader is copied.
                        format: int64
                        maximum: 4294967295.0
                        minimum: 0.0
                        type: integer
                    required:
                    - build
                    - term
                    type: object
                required:
                - name
                - uid
                type: object
                x-kubernetes-map-type: atomic
              reachedMembers:
                description: >-
                  The `members` that were last all up at once. While it equals the spec's, a
                  missing member is a fault and not work in progress.
                format: int32
                maximum: 255.0
                minimum: 0.0
                type: integer
              rollout:
                description: The last Rollout that took it in hand.
                properties:
                  baseline:
                    description: How it stood when its update was over.
                    properties:
                      at:
                        description: When it was taken.
                        format: date-time
                        type: string
                      members:
                        description: The members.
                        items:
                          description: One start of a member.
                          properties:
                            name:
                              description: The member.
                              maxLength: 63
                              type: string
                            pod:
                              description: Its pod's UID, and how often that pod's container has started again.
                              maxLength: 96
                              type: string
                            run:
                              description: Its engine's run.
                              maxLength: 64
                              type: string
                          required:
                          - name
                          - pod
                          type: object
                        maxItems: 16
                        type: array
                      term:
                        description: The term.
                        format: int64
                        maximum: 4294967295.0
                        minimum: 0.0
                        type: integer
                    required:
                    - at
                    - members
                    - term
                    type: object
                  from:
                    description: What the database ran before.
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
                  hibernated:
                    default: false
                    description: >-
                      Whether the database was already hibernated, and so gets a Release that another
                      database has run.
                    type: boolean
                  name:
                    description: The Rollout's name.
                    maxLength: 253
                    type: string
                  patience:
                    description: How long a member may take to be up on that.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a length of time with its unit, such as 2s, 10m, 1h30m or 14d
                      rule: self.matches(r'(?i)^(\d{1,4}(\.\d)? ?(s|sec|m|min|h|d) ?|\d{1,12} ?(ms|s) ?)+$')
                  reverting:
                    default: false
                    description: Whether it is to go back.
                    type: boolean
                  to:
                    description: What it is to run.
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
                  uid:
                    description: Its UID.
                    maxLength: 64
                    type: string
                  wave:
                    description: The wave, from 0.
                    format: int32
                    maximum: 255.0
                    minimum: 0.0
                    type: integer
                required:
                - from
                - name
                - patience
                - to
                - uid
                - wave
                type: object
                x-kubernetes-map-type: atomic
              schedule:
                description: Where the schedule of backups stands.
                properties:
                  next:
                    description: When it is next due.
                    format: date-time
                    type: string
                  of:
                    description: The schedule and time zone that `next` follows from.
                    maxLength: 256
                    type: string
                required:
                - next
                - of
                type: object
                x-kubernetes-map-type: atomic
            type: object
        required:
        - spec
        title: Formation
        type: object
    served: true
    storage: true
    subresources:
      status: {}
