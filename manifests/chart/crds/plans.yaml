# Generated from api-types. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: plans.shoal.dev
spec:
  group: shoal.dev
  names:
    categories:
    - shoal
    kind: Plan
    plural: plans
    shortNames:
    - shplan
    singular: plan
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.defaults.members
      name: Members
      type: integer
    - jsonPath: .spec.releases
      name: Releases
      type: string
    - jsonPath: .spec.description
      name: Description
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: "A service that a platform engineer offers: Releases, defaults and limits."
        properties:
          spec:
            description: A service on offer.
            properties:
              allowAdminUsers:
                description: "Allows Users with `access: Admin`. Those that have it keep it."
                type: boolean
              allowPlaintext:
                description: >-
                  Admits clients without TLS. A database that has admitted them goes on doing so
                  until it sets `tls.required`.
                type: boolean
              archiveDelay:
                description: "How long a commit may wait to be archived: 1s to 1h, and 60s when left out."
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a length of time with its unit, such as 2s, 10m, 1h30m or 14d
                  rule: self.matches(r'(?i)^(\d{1,4}(\.\d)? ?(s|sec|m|min|h|d) ?|\d{1,12} ?(ms|s) ?)+$')
              certificates:
                description: Where certificates come from, and how they are replaced.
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
                default: {}
                description: >-
                  Values for what a Database leaves out, under the same names as in its spec. A
                  database keeps the defaults that the Plan had when it joined the Plan.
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
              description:
                description: What tenants read in `kubectl get plans`.
                maxLength: 256
                type: string
              disk:
                description: >-
                  Limits on each member's disk. They hold where the chart's `nodeCgroup` is
                  enabled, and a change holds at once.
                properties:
                  bandwidth:
                    description: Bytes per second, such as 100Mi.
                    maxLength: 20
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a size such as 512Mi or 10Gi
                      rule: "type(self) == int ? self >= 0 : self.matches(r'(?i)^(\\d{1,7}(\\.\\d+)? ?[kmgt]i?b?|\\d{1,19})$')"
                  bandwidthPerGiB:
                    description: Bytes per second for each GiB of the volume.
                    maxLength: 20
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a size such as 512Mi or 10Gi
                      rule: "type(self) == int ? self >= 0 : self.matches(r'(?i)^(\\d{1,7}(\\.\\d+)? ?[kmgt]i?b?|\\d{1,19})$')"
                  iops:
                    description: Operations per second.
                    format: int64
                    maximum: 4294967295.0
                    minimum: 1.0
                    type: integer
                  iopsPerGiB:
                    description: Operations per second for each GiB of the volume.
                    format: int64
                    maximum: 4294967295.0
                    minimum: 1.0
                    type: integer
                type: object
              drills:
                description: Tests that restore the newest backup onto a scratch volume and check the data.
                properties:
                  schedule:
                    description: >-
                      When they run, in the form of `backups.schedule` and in each Database's time
                      zone; @weekly when left out.
                    maxLength: 128
                    type: string
                    x-kubernetes-validations:
                    - message: >-
                        must be five cron fields such as "0 3 * * *", or @hourly, @daily, @weekly,
                        @monthly or never
                      rule: >-
                        self.matches(r'(?i)^\s*(never|@?(hourly|daily|weekly|monthly)|(\S+\s+){4}\S+)\s*$')
                  timeout:
                    description: "How long one may take before it counts as failed: 1s to 7d, and 6h when left out."
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a length of time with its unit, such as 2s, 10m, 1h30m or 14d
                      rule: self.matches(r'(?i)^(\d{1,4}(\.\d)? ?(s|sec|m|min|h|d) ?|\d{1,12} ?(ms|s) ?)+$')
                type: object
              durability:
                description: "Strict makes commits wait while too few replicas confirm them. Preferred goes on without the missing replicas. Left out: Strict from three members, Preferred below. A database of one member never waits."
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be Strict or Preferred
                  rule: self.lowerAscii() in ["strict", "preferred"]
              failureTimeout:
                description: "How long the leader may stay silent before its replicas ask for an election: 500ms to 5m, and 2s when left out."
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a length of time with its unit, such as 2s, 10m, 1h30m or 14d
                  rule: self.matches(r'(?i)^(\d{1,4}(\.\d)? ?(s|sec|m|min|h|d) ?|\d{1,12} ?(ms|s) ?)+$')
              finalBackup:
                description: Whether deleting a Database takes a backup first; true when left out.
                type: boolean
              finalBackupTimeout:
                description: "How long that backup may go without progress: 1s to 1d, and 5m when left out. If it fails, the Database goes all the same and its volumes stay."
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a length of time with its unit, such as 2s, 10m, 1h30m or 14d
                  rule: self.matches(r'(?i)^(\d{1,4}(\.\d)? ?(s|sec|m|min|h|d) ?|\d{1,12} ?(ms|s) ?)+$')
              limits:
                default:
                  cpu: {}
                  members: {}
                  memory: {}
                  storage: {}
                description: >-
                  Bounds on what a Database may ask for. Tightening them leaves running databases
                  as they are.
                properties:
                  cpu:
                    default: {}
                    description: "Bounds on each member's processors: its limit, or else its request."
                    properties:
                      max:
                        allOf:
                        - not:
                            enum:
                            - true
                            - false
                        - maxItems: 0
                          maxProperties: 0
                          minItems: 1
                          minProperties: 1
                        description: The most.
                        maximum: 9999.0
                        minimum: 0.0
                        pattern: ^([0-9]{1,7}m|[0-9]{1,4}|[0-9]{0,4}\.[0-9]{1,3})$
                        x-kubernetes-preserve-unknown-fields: true
                      min:
                        allOf:
                        - not:
                            enum:
                            - true
                            - false
                        - maxItems: 0
                          maxProperties: 0
                          minItems: 1
                          minProperties: 1
                        description: The least.
                        maximum: 9999.0
                        minimum: 0.0
                        pattern: ^([0-9]{1,7}m|[0-9]{1,4}|[0-9]{0,4}\.[0-9]{1,3})$
                        x-kubernetes-preserve-unknown-fields: true
                    type: object
                  databasesPerNamespace:
                    description: How many Databases each namespace may have on this Plan.
                    format: int64
                    maximum: 4294967295.0
                    minimum: 0.0
                    type: integer
                  extensions:
                    description: >-
                      The extensions that Shoal installs for tenants; when left out, all that the
                      Release carries.
                    items:
                      maxLength: 63
                      minLength: 1
                      type: string
                    maxItems: 256
                    type: array
                  members:
                    default: {}
                    description: Bounds on `members`.
                    properties:
                      max:
                        description: The most.
                        format: int32
                        maximum: 255.0
                        minimum: 0.0
                        type: integer
                      min:
                        description: The least.
                        format: int32
                        maximum: 255.0
                        minimum: 0.0
                        type: integer
                    type: object
                    x-kubernetes-validations:
                    - message: min must not be above max
                      rule: "!has(self.min) || !has(self.max) || self.min <= self.max"
                    - message: a database has 1 to 7 members
                      rule: (!has(self.min) || self.min <= 7) && (!has(self.max) || self.max >= 1)
                  memory:
                    default: {}
                    description: "Bounds on each member's memory: its limit, or else its request."
                    properties:
                      max:
                        description: The most.
                        maxLength: 20
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: must be a size such as 512Mi or 10Gi
                          rule: "type(self) == int ? self >= 0 : self.matches(r'(?i)^(\\d{1,7}(\\.\\d+)? ?[kmgt]i?b?|\\d{1,19})$')"
                      min:
                        description: The least.
                        maxLength: 20
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: must be a size such as 512Mi or 10Gi
                          rule: "type(self) == int ? self >= 0 : self.matches(r'(?i)^(\\d{1,7}(\\.\\d+)? ?[kmgt]i?b?|\\d{1,19})$')"
                    type: object
                  parameters:
                    description: >-
                      The `parameters` that tenants may set; when left out, all but those that
                      Shoal's promises rest on.
                    items:
                      maxLength: 128
                      minLength: 1
                      type: string
                    maxItems: 512
                    type: array
                  serviceTypes:
                    description: The types of Service to choose from beside ClusterIP; any when left out.
                    items:
                      maxLength: 32
                      type: string
                      x-kubernetes-validations:
                      - message: must be ClusterIP or NodePort or LoadBalancer
                        rule: self.lowerAscii() in ["clusterip", "nodeport", "loadbalancer"]
                    maxItems: 3
                    type: array
                  storage:
                    default: {}
                    description: Bounds on `storage.size` and `storage.maxSize`.
                    properties:
                      max:
                        description: The most.
                        maxLength: 20
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: must be a size such as 512Mi or 10Gi
                          rule: "type(self) == int ? self >= 0 : self.matches(r'(?i)^(\\d{1,7}(\\.\\d+)? ?[kmgt]i?b?|\\d{1,19})$')"
                      min:
                        description: The least.
                        maxLength: 20
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: must be a size such as 512Mi or 10Gi
                          rule: "type(self) == int ? self >= 0 : self.matches(r'(?i)^(\\d{1,7}(\\.\\d+)? ?[kmgt]i?b?|\\d{1,19})$')"
                    type: object
                  storageClasses:
                    description: >-
                      The StorageClasses to choose from; any when left out. The first is for those
                      that name none.
                    items:
                      maxLength: 253
                      minLength: 1
                      type: string
                    maxItems: 64
                    minItems: 1
                    type: array
                type: object
              maxReplicaLag:
                description: "How far a replica may fall behind before `<name>-ro` drops it: 1s to 1h, and 10s when left out."
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a length of time with its unit, such as 2s, 10m, 1h30m or 14d
                  rule: self.matches(r'(?i)^(\d{1,4}(\.\d)? ?(s|sec|m|min|h|d) ?|\d{1,12} ?(ms|s) ?)+$')
              namespaceSelector:
                description: >-
                  The namespaces that may use it; all when left out. Databases that run on it
                  stay.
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
              objectStore:
                description: >-
                  The ObjectStore that its databases are backed up to. Without one they have no
                  backups.
                maxLength: 253
                minLength: 1
                type: string
              objectStoreOptional:
                description: >-
                  Lets databases start, with no backups, while that ObjectStore does not exist.
                  Otherwise new ones wait for it, since it may hold their data.
                type: boolean
              onDrain:
                description: >-
                  What cordoning or draining a node does to a database that cannot spare its
                  member there, as one of one member cannot. Move, the default, builds a member
                  elsewhere first. Stop lets it be down until the node is back.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be Move or Stop
                  rule: self.lowerAscii() in ["move", "stop"]
              onExistingArchive:
                description: "What a new Database does where the store has an archive of its namespace and name: Stall waits for a person; Restore starts from that archive; Ignore starts empty and leaves it alone. The default is Stall, or Restore for an archive that the ObjectStore's `recoverFrom` passes on."
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be Stall or Restore or Ignore
                  rule: self.lowerAscii() in ["stall", "restore", "ignore"]
              pods:
                description: >-
                  Placement, priority, pull secrets and metadata. A change reaches a pod when it
                  is next made.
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
              releases:
                description: >-
                  Names of the Releases on offer. A new database gets the first that matches its
                  `version`.
                items:
                  maxLength: 253
                  minLength: 1
                  type: string
                maxItems: 64
                minItems: 1
                type: array
              replaceAfter:
                description: "How long a member's node may stay dead, or drained, before the member is built again elsewhere: 1s to 365d, and 10m when left out."
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a length of time with its unit, such as 2s, 10m, 1h30m or 14d
                  rule: self.matches(r'(?i)^(\d{1,4}(\.\d)? ?(s|sec|m|min|h|d) ?|\d{1,12} ?(ms|s) ?)+$')
              runAsUser:
                description: >-
                  The user and group that pods run as; 999 when left out. It need not exist in
                  the image. A database keeps the one that it was made with, since that user owns its
                  files.
                format: int64
                maximum: 2147483647.0
                minimum: 1.0
                type: integer
              tenantOperations:
                description: >-
                  The jobs that tenants may ask for in an Operation; all when left out. The verb
                  `override` on Operations opens the rest.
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
            required:
            - releases
            type: object
        required:
        - spec
        title: Plan
        type: object
    served: true
    storage: true
