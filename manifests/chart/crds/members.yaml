# Generated from api-types. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: members.shoal.dev
spec:
  group: shoal.dev
  names:
    categories:
    - shoal
    kind: Member
    plural: members
    shortNames:
    - shmem
    singular: member
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.agent.activity
      name: Activity
      type: string
    - jsonPath: .status.agent.term
      name: Term
      type: integer
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.agent.copy
      name: Copy
      priority: 1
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
        description: >-
          One pod and its volume. Controllers write the spec, and the member's agent
          reports in the status.
        properties:
          spec:
            description: What controllers ask of one member.
            properties:
              archive:
                description: Tells the agent to archive the log.
                properties:
                  bucket:
                    description: The Bucket whose credentials it must use.
                    maxLength: 253
                    type: string
                  delay:
                    description: How long a commit may wait to be archived.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a length of time with its unit, such as 2s, 10m, 1h30m or 14d
                      rule: self.matches(r'(?i)^(\d{1,4}(\.\d)? ?(s|sec|m|min|h|d) ?|\d{1,12} ?(ms|s) ?)+$')
                required:
                - bucket
                - delay
                type: object
              copy:
                description: >-
                  Tells the agent to take a base backup of this name. The backup controller
                  writes it.
                maxLength: 64
                pattern: ^[-a-zA-Z0-9]+$
                type: string
              discard:
                description: Tells the agent to erase this copy and clone the leader again.
                maxLength: 63
                pattern: ^[a-z0-9-]+\.[0-9a-f]+$
                type: string
              flush:
                description: >-
                  Tells the agent to have the engine write out what it holds in memory, once for
                  each value, as it is about to stop.
                format: date-time
                type: string
              founder:
                description: >-
                  Permits it to initialise a new, empty database. One member has this, until the
                  database has had a leader.
                type: boolean
              hibernate:
                description: >-
                  Tells the agent to stop the engine and archive the rest of its log. The pod is
                  then removed.
                type: boolean
              mark:
                description: >-
                  Tells the leader's agent to archive every commit so far, once for each value.
                  The backup controller writes it.
                maxLength: 64
                type: string
              restart:
                description: >-
                  Tells the agent to restart the engine inside the pod, if it is still in this
                  run.
                maxLength: 64
                type: string
              restore:
                description: >-
                  Tells the agent to fill its empty volume from an archive, and to join nothing
                  but a database that begins with it.
                properties:
                  earlier:
                    description: "For an upgrade: what the leader runs."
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
                  goal:
                    description: How far to go.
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
                  id:
                    description: Tells this order from all others.
                    maxLength: 64
                    type: string
                  purpose:
                    description: What the restored copy is for.
                    enum:
                    - Found
                    - Replace
                    - Drill
                    - Upgrade
                    type: string
                required:
                - goal
                - id
                - purpose
                type: object
              retiring:
                description: "It is on its way out: first from the voters, then with its volume."
                type: boolean
              secrets:
                description: >-
                  Changes with the database's Secrets, so that the agent fetches them sooner than
                  a mount would show them.
                maxLength: 64
                type: string
              setup:
                description: What the agent sets up inside the engine.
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
                description: What its pod and claim are made from.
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
              users:
                description: The UIDs of the Users that exist. The agent removes the logins of all others.
                items:
                  maxLength: 64
                  type: string
                maxItems: 200
                type: array
              verify:
                description: >-
                  Tells the agent to read all of the member's data and verify its checksums, once
                  for each value. The backup controller writes it.
                maxLength: 64
                type: string
            required:
            - founder
            - retiring
            - template
            type: object
            x-kubernetes-validations:
            - message: a retiring member never comes back
              rule: "!oldSelf.retiring || self.retiring"
          status:
            default:
              observedGeneration: -1
            description: The member controller's conditions, and the agent's report.
            properties:
              agent:
                description: >-
                  What the agent last said. It changes on events only, so a dead agent's report
                  stays as it was.
                properties:
                  activity:
                    description: What it is doing.
                    enum:
                    - Waiting
                    - Initialising
                    - Cloning
                    - Rewinding
                    - Starting
                    - Voting
                    - Following
                    - Promoting
                    - Leading
                    - Stopping
                    - Asleep
                    - Blocked
                    type: string
                  complaint:
                    description: Why it wants an election.
                    enum:
                    - LeaderSilent
                    - EngineDown
                    - SteppedDown
                    - CannotLead
                    type: string
                  confirmed:
                    description: "From the leader: the revision whose `next` quorum is enforced and holds its whole log."
                    format: int64
                    minimum: 0.0
                    type: integer
                  copy:
                    description: The copy on its volume.
                    maxLength: 63
                    pattern: ^[a-z0-9-]+\.[0-9a-f]+$
                    type: string
                  crashed:
                    description: "With a vote from an asynchronous engine: its server has crashed, and may have lost writes that it confirmed."
                    type: boolean
                  elected:
                    description: "From an engine that elects for itself: the term that it leads."
                    format: int64
                    maximum: 4294967295.0
                    minimum: 0.0
                    type: integer
                  pod:
                    description: The UID of the pod that says this.
                    maxLength: 64
                    type: string
                  position:
                    description: "Its vote: it has stopped receiving and serving writes, and its log ends here."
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
                  problem:
                    description: What stands in its way.
                    maxLength: 2048
                    type: string
                  remembered:
                    description: "While the Leadership is missing, blank or outdated: the register on its disk, to rebuild it from."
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
                  silence:
                    description: For how long the leader had been silent when it complained.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a length of time with its unit, such as 2s, 10m, 1h30m or 14d
                      rule: self.matches(r'(?i)^(\d{1,4}(\.\d)? ?(s|sec|m|min|h|d) ?|\d{1,12} ?(ms|s) ?)+$')
                  standbys:
                    description: "From the leader: how its replicas fare."
                    items:
                      description: A replica, as its leader sees it.
                      properties:
                        copy:
                          description: The replica's copy.
                          maxLength: 63
                          pattern: ^[a-z0-9-]+\.[0-9a-f]+$
                          type: string
                        state:
                          description: Whether it receives the log and keeps up with it.
                          enum:
                          - Current
                          - Lagging
                          - Gone
                          type: string
                      required:
                      - copy
                      - state
                      type: object
                    maxItems: 32
                    type: array
                  term:
                    description: The term on its disk. The rest of the report speaks of this term.
                    format: int64
                    maximum: 4294967295.0
                    minimum: 0.0
                    type: integer
                required:
                - activity
                - pod
                - term
                type: object
                x-kubernetes-map-type: atomic
              allocation:
                description: How its pod's processors and memory stand, once they have been changed.
                properties:
                  has:
                    description: What it was last resized to.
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
                  pod:
                    description: The pod's UID.
                    maxLength: 64
                    type: string
                  resize:
                    description: The resize under way.
                    properties:
                      lacksRoom:
                        description: >-
                          Whether that is since its node or its quota has no room, so that a new pod on
                          the same volume might find none either.
                        type: boolean
                      refusal:
                        description: Why it cannot be done in place.
                        maxLength: 2048
                        type: string
                      since:
                        description: Since when that is tried.
                        format: date-time
                        type: string
                      to:
                        description: What it is to have.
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
                    required:
                    - since
                    - to
                    type: object
                required:
                - pod
                type: object
                x-kubernetes-map-type: atomic
              archive:
                description: What it last said about the archive.
                properties:
                  copy:
                    description: The base backup that `spec.copy` asks for.
                    properties:
                      doing:
                        description: What it is doing, or what stands in its way.
                        maxLength: 2048
                        type: string
                      done:
                        default: 0
                        description: How many bytes of data it has moved.
                        format: int64
                        minimum: 0.0
                        type: integer
                      failure:
                        description: Why it was given up.
                        maxLength: 2048
                        type: string
                      id:
                        description: The order that it answers.
                        maxLength: 64
                        type: string
                      inconclusive:
                        description: "In a drill: `failure` describes a check that could not run, and does not show that the backup is damaged."
                        type: boolean
                      ready:
                        description: "In an upgrade: its copy has passed the checks and keeps up, so that the leader can stop."
                        type: boolean
                      result:
                        description: "Once it has succeeded: where the log that it made, or needs, ends. After a restore, `line` is the new copy."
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
                      source:
                        description: "In an upgrade: where its copy of the earlier version's log ends."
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
                      total:
                        default: 0
                        description: How many it has to move in all.
                        format: int64
                        minimum: 0.0
                        type: integer
                    required:
                    - id
                    type: object
                  log:
                    description: "From the leader: how archiving the log fares."
                    properties:
                      gapAt:
                        description: When it last had to pass over log that it no longer held.
                        format: date-time
                        type: string
                      problem:
                        description: Why it has stopped advancing.
                        maxLength: 2048
                        type: string
                      term:
                        description: The term that it speaks of.
                        format: int64
                        maximum: 4294967295.0
                        minimum: 0.0
                        type: integer
                      until:
                        description: Every commit before this moment is archived.
                        format: date-time
                        type: string
                    required:
                    - term
                    type: object
                  mark:
                    description: The end of the log that `spec.mark` asks for.
                    properties:
                      doing:
                        description: What it is doing, or what stands in its way.
                        maxLength: 2048
                        type: string
                      done:
                        default: 0
                        description: How many bytes of data it has moved.
                        format: int64
                        minimum: 0.0
                        type: integer
                      failure:
                        description: Why it was given up.
                        maxLength: 2048
                        type: string
                      id:
                        description: The order that it answers.
                        maxLength: 64
                        type: string
                      inconclusive:
                        description: "In a drill: `failure` describes a check that could not run, and does not show that the backup is damaged."
                        type: boolean
                      ready:
                        description: "In an upgrade: its copy has passed the checks and keeps up, so that the leader can stop."
                        type: boolean
                      result:
                        description: "Once it has succeeded: where the log that it made, or needs, ends. After a restore, `line` is the new copy."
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
                      source:
                        description: "In an upgrade: where its copy of the earlier version's log ends."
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
                      total:
                        default: 0
                        description: How many it has to move in all.
                        format: int64
                        minimum: 0.0
                        type: integer
                    required:
                    - id
                    type: object
                  pod:
                    description: The UID of the pod that says this.
                    maxLength: 64
                    type: string
                  restore:
                    description: The restore that `spec.restore` asks for.
                    properties:
                      doing:
                        description: What it is doing, or what stands in its way.
                        maxLength: 2048
                        type: string
                      done:
                        default: 0
                        description: How many bytes of data it has moved.
                        format: int64
                        minimum: 0.0
                        type: integer
                      failure:
                        description: Why it was given up.
                        maxLength: 2048
                        type: string
                      id:
                        description: The order that it answers.
                        maxLength: 64
                        type: string
                      inconclusive:
                        description: "In a drill: `failure` describes a check that could not run, and does not show that the backup is damaged."
                        type: boolean
                      ready:
                        description: "In an upgrade: its copy has passed the checks and keeps up, so that the leader can stop."
                        type: boolean
                      result:
                        description: "Once it has succeeded: where the log that it made, or needs, ends. After a restore, `line` is the new copy."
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
                      source:
                        description: "In an upgrade: where its copy of the earlier version's log ends."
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
                      total:
                        default: 0
                        description: How many it has to move in all.
                        format: int64
                        minimum: 0.0
                        type: integer
                    required:
                    - id
                    type: object
                required:
                - pod
                type: object
                x-kubernetes-map-type: atomic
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
              setup:
                description: What it last said about its certificate and the setup.
                properties:
                  applied:
                    description: How the setup's present revision fared.
                    properties:
                      problem:
                        description: Why it is not wholly in force.
                        maxLength: 2048
                        type: string
                      revision:
                        description: The revision.
                        maxLength: 64
                        type: string
                    required:
                    - revision
                    type: object
                  crowded:
                    description: The size of its file system, while four fifths of that are in use.
                    maxLength: 20
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a size such as 512Mi or 10Gi
                      rule: "type(self) == int ? self >= 0 : self.matches(r'(?i)^(\\d{1,7}(\\.\\d+)? ?[kmgt]i?b?|\\d{1,19})$')"
                  engine:
                    description: How its engine stands towards its settings.
                    properties:
                      changesUntil:
                        description: "From a leader that keeps its data and has no log to archive: every change so far was made before this time, which may be some minutes ahead. A snapshot that begins later has them all."
                        format: date-time
                        type: string
                      dataInMemory:
                        description: "From an engine that holds all of its data in memory and evicts none: how much the data takes, rounded up."
                        maxLength: 20
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: must be a size such as 512Mi or 10Gi
                          rule: "type(self) == int ? self >= 0 : self.matches(r'(?i)^(\\d{1,7}(\\.\\d+)? ?[kmgt]i?b?|\\d{1,19})$')"
                      failure:
                        description: Why it did not start with them. It runs on those that it had.
                        maxLength: 2048
                        type: string
                      hidesNonVoters:
                        description: "From an asynchronous engine: whether `WAIT` leaves out a replica that has no vote."
                        type: boolean
                      lowers:
                        description: Whether a leader must have one of them before its replicas can.
                        type: boolean
                      memory:
                        description: The memory that its present settings need.
                        maxLength: 20
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: must be a size such as 512Mi or 10Gi
                          rule: "type(self) == int ? self >= 0 : self.matches(r'(?i)^(\\d{1,7}(\\.\\d+)? ?[kmgt]i?b?|\\d{1,19})$')"
                      pending:
                        description: The settings that wait for its next start.
                        items:
                          maxLength: 128
                          type: string
                        maxItems: 260
                        type: array
                      raises:
                        description: Whether a replica must have one of them before its leader does.
                        type: boolean
                      revision:
                        description: The revision of the setup that this speaks of.
                        maxLength: 64
                        type: string
                      run:
                        default: ""
                        description: Tells this start of the engine from every other.
                        maxLength: 64
                        type: string
                      sizedFor:
                        description: The memory that its settings are reckoned for.
                        maxLength: 20
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: must be a size such as 512Mi or 10Gi
                          rule: "type(self) == int ? self >= 0 : self.matches(r'(?i)^(\\d{1,7}(\\.\\d+)? ?[kmgt]i?b?|\\d{1,19})$')"
                      slowHandover:
                        description: >-
                          Whether a handover may take longer than a pod's grace period, because the
                          leader has unlogged tables that are large, or that lack the room to be rewritten.
                        type: boolean
                    type: object
                  findings:
                    description: The faults that the agent has found in the member's data.
                    items:
                      description: A fault in one member's data.
                      properties:
                        message:
                          description: Where the fault is, and what to do about it.
                          maxLength: 2048
                          type: string
                        reason:
                          description: The kind of fault.
                          enum:
                          - DataDamaged
                          - IndexMismatch
                          - LogTruncated
                          type: string
                      required:
                      - message
                      - reason
                      type: object
                    maxItems: 8
                    type: array
                  flushed:
                    description: The last `flush` that it has carried out.
                    format: date-time
                    type: string
                  import:
                    description: How the import fares.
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
                  notices:
                    description: >-
                      The agent's latest notices, oldest first. The manager publishes each as a
                      Warning Event.
                    items:
                      description: >-
                        Something that a tenant should know and that has no condition, such as a change
                        that the agent has undone.
                      properties:
                        at:
                          description: When the agent raised it.
                          format: date-time
                          type: string
                        message:
                          description: The Event's message.
                          maxLength: 2048
                          type: string
                        reason:
                          description: The Event's reason.
                          enum:
                          - LoginRestored
                          - HandoverBlocked
                          - UnloggedTablesChanged
                          - CommitGuardMissing
                          type: string
                      required:
                      - at
                      - message
                      - reason
                      type: object
                    maxItems: 8
                    type: array
                  obstacle:
                    description: Why the member cannot take writes, although its engine may be running.
                    enum:
                    - DiskFrozen
                    - DiskSlow
                    - DiskFull
                    - ReplicasFull
                    - MemoryFull
                    - Busy
                    - Wraparound
                    - ConnectionsFull
                    type: string
                  pod:
                    description: The UID of the pod that says this.
                    maxLength: 64
                    type: string
                  serves:
                    description: A digest of the certificate that it serves.
                    maxLength: 64
                    type: string
                  trusts:
                    description: A digest of the authorities that it trusts.
                    maxLength: 64
                    type: string
                  users:
                    description: How each User's fared.
                    items:
                      description: How one revision of something fared in the engine.
                      properties:
                        problem:
                          description: Why it is not wholly in force.
                          maxLength: 2048
                          type: string
                        revision:
                          description: The revision.
                          maxLength: 64
                          type: string
                      required:
                      - revision
                      type: object
                    maxItems: 200
                    type: array
                required:
                - pod
                - serves
                - trusts
                type: object
                x-kubernetes-map-type: atomic
            type: object
        required:
        - spec
        title: Member
        type: object
    served: true
    storage: true
    subresources:
      status: {}
