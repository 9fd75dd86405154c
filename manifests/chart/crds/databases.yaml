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
    - jsonPath: .status.conditions[?(@.type=='Archiving')].status
      name: Archiving
      type: string
    - jsonPath: .status.lastDrill.outcome
      name: Drill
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
              hibernate:
                description: >-
                  Stops every member cleanly, archives the rest of the log and removes the pods.
                  The volumes stay, and false wakes it.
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
              passwordSecretRef:
                description: >-
                  A Secret of this namespace whose key `password` holds the password of the first
                  database's owner. A change replaces the old one at once. Left out, one is
                  generated.
                properties:
                  name:
                    description: The object's name.
                    maxLength: 253
                    minLength: 1
                    type: string
                required:
                - name
                type: object
              plan:
                description: >-
                  The Plan to use; `kubectl get plans` lists them. It can change to another Plan
                  that offers the same engine and major version.
                maxLength: 253
                minLength: 1
                type: string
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
              source:
                description: >-
                  What it starts from; an empty database when left out. It cannot change, and can
                  be added only while the Database has no members.
                properties:
                  archive:
                    description: The archive of a Database that is gone or down, to its end or up to `time`.
                    properties:
                      name:
                        description: The name of the Database that wrote it.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                      namespace:
                        description: That Database's namespace. Any but this Database's own is refused.
                        maxLength: 63
                        type: string
                      uid:
                        description: >-
                          That Database's UID, from `kubectl shoal archives`. It defaults to the last of
                          its name, and is required if that one did not start from the data of the one
                          before.
                        maxLength: 64
                        pattern: ^[-a-zA-Z0-9]+$
                        type: string
                    required:
                    - name
                    type: object
                  backupRef:
                    description: A Backup.
                    properties:
                      name:
                        description: Its name.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                      namespace:
                        description: Its namespace. Any but this Database's own is refused.
                        maxLength: 63
                        type: string
                    required:
                    - name
                    type: object
                  databaseRef:
                    description: A Database that exists, with every commit up to now or up to `time`.
                    properties:
                      name:
                        description: Its name.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                      namespace:
                        description: Its namespace. Any but this Database's own is refused.
                        maxLength: 63
                        type: string
                    required:
                    - name
                    type: object
                  external:
                    description: A server elsewhere, of the same or an older major version.
                    properties:
                      follow:
                        description: >-
                          Stays in step with the server after the copy. Setting it to false takes over
                          the last changes and the sequences, and removes what Shoal made there. It cannot be
                          turned on later.
                        type: boolean
                      secretRef:
                        description: >-
                          A Secret of this namespace with `uri`, or with `host`, `port`, `database`,
                          `username` and `password`. It may add `sslmode` and `ca.crt`. Valkey and Redis take
                          no `database`, and use TLS for any `sslmode` but `disable`.
                        properties:
                          name:
                            description: The object's name.
                            maxLength: 253
                            minLength: 1
                            type: string
                        required:
                        - name
                        type: object
                    required:
                    - secretRef
                    type: object
                  time:
                    description: >-
                      The last moment whose commits are restored, with its offset, such as
                      "2026-12-24T12:00:00+01:00".
                    maxLength: 48
                    type: string
                    x-kubernetes-validations:
                    - message: >-
                        must be a time with its offset, such as 2026-12-24T12:00:00+01:00 or
                        2026-12-24T11:00:00Z
                      rule: >-
                        self.matches(r'(?i)^\d{4}-(0\d|1[0-2])-[0-3]\d[t
                        ][0-2]\d:[0-5]\d(:[0-6]\d(\.\d{1,9})?)? ?(z|utc|[-+]\d\d(:?\d\d)?)$')
                type: object
                x-kubernetes-validations:
                - message: set exactly one of backupRef, databaseRef, archive and external
                  rule: "[has(self.backupRef), has(self.databaseRef), has(self.archive), has(self.external)].exists_one(set, set)"
                - message: a Backup restores to its own end; use time with databaseRef or archive
                  rule: "!has(self.backupRef) || !has(self.time)"
                - message: a server elsewhere is copied as it is now, and takes no time
                  rule: "!has(self.external) || !has(self.time)"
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
              suspend:
                description: >-
                  Stops Shoal from changing or repairing this database, and holds its Operations
                  and drills. Failover, routing, backups and certificate renewal go on.
                type: boolean
              timeZone:
                description: The time zone of its schedules, such as Europe/Berlin; UTC when left out.
                maxLength: 64
                pattern: ^[-+_/a-zA-Z0-9]+$
                type: string
              tls:
                description: A certificate of one's own, and whether TLS is required.
                properties:
                  required:
                    description: Refuses clients without TLS, also where the Plan allows them.
                    type: boolean
                  secretRef:
                    description: >-
                      A Secret of this namespace with `tls.crt`, `tls.key` and `ca.crt`, to serve in
                      place of a certificate of Shoal's. It must cover `<name>-rw.<namespace>.svc`, by
                      which the members know each other.
                    properties:
                      name:
                        description: The object's name.
                        maxLength: 253
                        minLength: 1
                        type: string
                    required:
                    - name
                    type: object
                type: object
              version:
                description: "The engine's version: a major such as \"17\", or an exact one such as \"17.10\" (in quotes). A new database gets the first of its Plan's Releases that matches. Raising the major version of one that runs upgrades it, and it never falls."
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
              conditions are Degraded (it takes writes, but with fewer members than asked for,
              with damaged data or with failing backups), Archiving, ArchiveExists, RestoreProven,
              DataIntact, FirewallEnforced, RestartPending and Suspended.
            properties:
              alsoRecoverable:
                description: "Further such times, latest first: from before a restore in place, or before a gap in the archived log."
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
              certificate:
                description: The certificate that it serves.
                properties:
                  message:
                    description: What comes next, such as a step of the authority's rotation.
                    maxLength: 2048
                    type: string
                  notAfter:
                    description: When it expires.
                    format: date-time
                    type: string
                required:
                - message
                - notAfter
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
              defaultDeletionProtection:
                description: The Plan's `deletionProtection`, which holds where the spec has none.
                type: boolean
              droppedDatabases:
                description: "The logical databases with `drop: true` that have been dropped. Shoal does not drop these again, as after a restore."
                items:
                  maxLength: 63
                  type: string
                maxItems: 128
                type: array
              earlierArchives:
                description: >-
                  The archives of earlier Databases of this name that can still be restored,
                  newest first.
                items:
                  description: The archive of an earlier Database of the same namespace and name.
                  properties:
                    recoverable:
                      description: The latest times that the archive can be restored to.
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
                    uid:
                      description: That Database's UID, for `source.archive.uid`.
                      maxLength: 64
                      type: string
                  required:
                  - recoverable
                  - uid
                  type: object
                maxItems: 16
                type: array
              engine:
                description: The engine that it runs.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be PostgreSQL or Valkey or Redis or MongoDB
                  rule: self.lowerAscii() in ["postgresql", "valkey", "redis", "mongodb"]
              establishedAt:
                description: >-
                  When it first had a leader. From then on, Shoal never starts it empty, whatever
                  else is lost.
                format: date-time
                type: string
              import:
                description: How the import of `source.external` fares.
                properties:
                  doing:
                    description: What it is doing.
                    maxLength: 2048
                    type: string
                  finishedAt:
                    description: When the import reached the stage `Done`.
                    format: date-time
                    type: string
                  lagBytes:
                    description: "While it follows: how many bytes of the source's log it has yet to confirm."
                    format: int64
                    minimum: 0.0
                    type: integer
                  notImported:
                    description: >-
                      The settings and objects of the source that were not imported, each with the
                      reason.
                    items:
                      maxLength: 2048
                      type: string
                    maxItems: 32
                    type: array
                  problem:
                    description: What stands in its way. It keeps trying.
                    maxLength: 2048
                    type: string
                  stage:
                    description: How far it has come.
                    enum:
                    - Checking
                    - Copying
                    - Following
                    - Draining
                    - Done
                    - Abandoned
                    type: string
                required:
                - doing
                - stage
                type: object
                x-kubernetes-map-type: atomic
              lastDrill:
                description: How the last test of its backups ended.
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
              lastNoticeAt:
                description: When an agent raised the newest notice that has been published as an Event.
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
              nextBackupAt:
                description: When the next scheduled backup is due.
                format: date-time
                type: string
              nextMaintenanceAt:
                description: When the maintenance window that this waits for opens.
                format: date-time
                type: string
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              pendingRestart:
                description: "What waits for a restart or for new members: settings by name, `resources`, `storage` and `damaged data`."
                items:
                  maxLength: 128
                  type: string
                maxItems: 272
                type: array
              quota:
                description: Its place in a Plan's quota, until it runs on that Plan.
                properties:
                  granted:
                    description: Whether it has the place.
                    type: boolean
                  plan:
                    description: The Plan.
                    maxLength: 253
                    type: string
                required:
                - granted
                - plan
                type: object
                x-kubernetes-map-type: atomic
              readyMembers:
                default: 0
                description: How many of them serve clients.
                format: int64
                maximum: 4294967295.0
                minimum: 0.0
                type: integer
              recoverable:
                description: The times that it can be restored to.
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
              release:
                description: The Release that it runs.
                maxLength: 253
                type: string
              revision:
                description: Stands for the `parameters` and `databases` that the engine last confirmed.
                maxLength: 64
                type: string
              storageSize:
                description: The size that its volumes have, or are growing to.
                maxLength: 20
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be a size such as 512Mi or 10Gi
                  rule: "type(self) == int ? self >= 0 : self.matches(r'(?i)^(\\d{1,7}(\\.\\d+)? ?[kmgt]i?b?|\\d{1,19})$')"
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
        - message: >-
            spec.source never changes, except to turn follow off; restore into another
            Database, or in place with a restore Operation
          rule: "has(oldSelf.spec.source) ? has(self.spec.source) && (self.spec.source == oldSelf.spec.source || has(self.spec.source.external) && has(oldSelf.spec.source.external) && self.spec.source.external.secretRef == oldSelf.spec.source.external.secretRef && !self.spec.source.external.?follow.orValue(false)) : !has(self.spec.source) || !oldSelf.?status.release.hasValue()"
    served: true
    storage: true
    subresources:
      scale:
        specReplicasPath: .spec.members
        statusReplicasPath: .status.members
      status: {}
