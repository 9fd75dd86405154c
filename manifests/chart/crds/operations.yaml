# Generated from api-types. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: operations.shoal.dev
spec:
  group: shoal.dev
  names:
    categories:
    - shoal
    kind: Operation
    plural: operations
    shortNames:
    - shop
    singular: operation
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.databaseRef.name
      name: Database
      type: string
    - jsonPath: .status.conditions[?(@.type=='Stalled')].status
      name: Failed
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].reason
      name: Status
      type: string
    - jsonPath: .status.progress
      name: Progress
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].message
      name: Message
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          One disruptive job on one database. They run one at a time, oldest first. A
          finished one is Ready and a failed one Stalled; the last 10 of a database are kept.
        properties:
          spec:
            description: "The job: exactly one of `switchover`, `restart`, `update`, `move`, `upgrade`, `resync`, `restore` and `recover`."
            properties:
              cancel:
                description: >-
                  Stops it after the step under way, as deleting it does. Finished steps stay
                  done.
                type: boolean
              databaseRef:
                description: The Database to work on.
                properties:
                  name:
                    description: The object's name.
                    maxLength: 253
                    minLength: 1
                    type: string
                required:
                - name
                type: object
              move:
                description: "Takes one member off its node: with its volume where that can travel, and otherwise by a new member that is up before the old one goes."
                properties:
                  from:
                    description: >-
                      The node to leave. If the member is no longer there when its turn comes,
                      nothing is done.
                    maxLength: 253
                    minLength: 1
                    type: string
                  member:
                    description: The member.
                    maxLength: 63
                    minLength: 1
                    type: string
                required:
                - member
                type: object
              recover:
                description: >-
                  Brings back a database that has too few members left to elect a leader safely.
                  It goes ahead of every other Operation.
                properties:
                  acceptDataLoss:
                    default: false
                    description: >-
                      Until this is true, the Operation only says what would be lost. It can be set
                      afterwards.
                    type: boolean
                  fromArchive:
                    description: >-
                      Restores from the archive although members survive, as when they are further
                      behind than it is.
                    type: boolean
                type: object
              restart:
                description: "Makes the members' pods again, one at a time: the replicas, and then the leader, which hands over first."
                properties:
                  member:
                    description: The one member to restart; all of them when left out.
                    maxLength: 63
                    minLength: 1
                    type: string
                type: object
              restore:
                description: >-
                  Takes the database back to an earlier state, keeping its addresses, passwords
                  and authority. It serves until the restored copy is ready, and the state before
                  stays in the archive.
                properties:
                  backupRef:
                    description: A Backup of this database.
                    properties:
                      name:
                        description: The object's name.
                        maxLength: 253
                        minLength: 1
                        type: string
                    required:
                    - name
                    type: object
                  time:
                    description: >-
                      The last moment whose commits are kept, with its offset, such as
                      "2026-12-24T14:02:00+01:00".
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
                - message: set exactly one of time and backupRef
                  rule: has(self.time) != has(self.backupRef)
              resync:
                description: >-
                  Replaces one replica by a new member that clones the leader. The old one goes
                  once the new one is up.
                properties:
                  member:
                    description: The replica.
                    maxLength: 63
                    minLength: 1
                    type: string
                required:
                - member
                type: object
              switchover:
                description: Hands leadership to another member, losing nothing.
                properties:
                  to:
                    description: The member to lead; one that keeps up with the leader when left out.
                    maxLength: 63
                    minLength: 1
                    type: string
                type: object
              timeout:
                description: >-
                  How long it may take from its creation, waiting included, before it fails; 1h
                  when left out, and 1d for an `update`, a `move`, an `upgrade`, a `resync`, a
                  `restore`, or a `recover` of a database that has backups.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a length of time with its unit, such as 2s, 10m, 1h30m or 14d
                  rule: self.matches(r'(?i)^(\d{1,4}(\.\d)? ?(s|sec|m|min|h|d) ?|\d{1,12} ?(ms|s) ?)+$')
              update:
                description: "Carries out now what waits for the maintenance window, on one member at a time and by the least that it takes: a restart of its engine, a new pod, or a new member. Shoal makes these itself too."
                properties:
                  member:
                    description: The one member to update; all of them when left out.
                    maxLength: 63
                    minLength: 1
                    type: string
                  rollout:
                    description: >-
                      A Rollout sets this to its name, and all members then get the Release that it
                      has recorded for this database.
                    maxLength: 253
                    minLength: 1
                    type: string
                type: object
              upgrade:
                description: >-
                  Carries out now the upgrade that a raised `version` calls for. Shoal makes
                  these itself too.
                type: object
            required:
            - databaseRef
            type: object
            x-kubernetes-validations:
            - message: "set exactly one of switchover, restart, update, move, upgrade, resync, restore and recover, as in `switchover: {}`"
              rule: "[has(self.switchover), has(self.restart), has(self.update), has(self.move), has(self.upgrade), has(self.resync), has(self.restore), has(self.recover)].exists_one(set, set)"
            - message: the job of an Operation never changes; make another Operation
              rule: >-
                self.databaseRef == oldSelf.databaseRef && has(self.switchover) ==
                has(oldSelf.switchover) && (!has(self.switchover) || self.switchover == oldSelf.switchover)
                && has(self.restart) == has(oldSelf.restart) && (!has(self.restart) ||
                self.restart == oldSelf.restart) && has(self.update) == has(oldSelf.update) &&
                (!has(self.update) || self.update == oldSelf.update) && has(self.move) == has(oldSelf.move) &&
                (!has(self.move) || self.move == oldSelf.move) && has(self.upgrade) ==
                has(oldSelf.upgrade) && (!has(self.upgrade) || self.upgrade == oldSelf.upgrade) &&
                has(self.resync) == has(oldSelf.resync) && (!has(self.resync) || self.resync ==
                oldSelf.resync) && has(self.restore) == has(oldSelf.restore) && (!has(self.restore) ||
                self.restore == oldSelf.restore)
          status:
            default:
              observedGeneration: -1
            description: How far the job has come.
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
              finishedAt:
                description: When it succeeded, failed or was cancelled.
                format: date-time
                type: string
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              progress:
                description: Steps done, of all steps.
                maxLength: 16
                type: string
              startedAt:
                description: When its turn came.
                format: date-time
                type: string
            type: object
        required:
        - spec
        title: Operation
        type: object
    served: true
    storage: true
    subresources:
      status: {}
