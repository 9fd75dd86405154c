# Generated from api-types. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: backups.shoal.dev
spec:
  group: shoal.dev
  names:
    categories:
    - shoal
    kind: Backup
    plural: backups
    shortNames:
    - shbackup
    singular: backup
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.databaseRef.name
      name: Database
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
          One backup. It is Ready once the store holds all that restoring it takes, with
          every commit from before its creation; a failed one is Stalled. Its data lasts
          for the Database's retention, whether or not this object does.
        properties:
          spec:
            description: The backup to take.
            properties:
              databaseRef:
                description: The Database to back up.
                properties:
                  name:
                    description: The object's name.
                    maxLength: 253
                    minLength: 1
                    type: string
                required:
                - name
                type: object
              logOnly:
                description: >-
                  Copies no data, and only has the log archived up to now. That takes seconds at
                  any size, and restores just the same, from an earlier base backup.
                type: boolean
              timeout:
                description: How long it may go without progress before it fails; 15m when left out.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a length of time with its unit, such as 2s, 10m, 1h30m or 14d
                  rule: self.matches(r'(?i)^(\d{1,4}(\.\d)? ?(s|sec|m|min|h|d) ?|\d{1,12} ?(ms|s) ?)+$')
            required:
            - databaseRef
            type: object
            x-kubernetes-validations:
            - message: only the timeout of a Backup can change; make another Backup
              rule: >-
                self.databaseRef == oldSelf.databaseRef && self.?logOnly.orValue(false) ==
                oldSelf.?logOnly.orValue(false)
          status:
            default:
              observedGeneration: -1
            description: How far the backup has come.
            properties:
              archive:
                description: The UID of the archive that holds it, for `source.archive.uid`.
                maxLength: 64
                type: string
              attempt:
                description: The latest try at copying the data.
                properties:
                  after:
                    description: Why the try before it failed.
                    maxLength: 2048
                    type: string
                  copied:
                    default: false
                    description: Whether that is all of them.
                    type: boolean
                  id:
                    description: The base backup's folder in the archive.
                    maxLength: 64
                    type: string
                  member:
                    description: The member that it is taken from.
                    maxLength: 63
                    type: string
                  number:
                    description: Counts from 1.
                    format: int32
                    maximum: 255.0
                    minimum: 0.0
                    type: integer
                  pod:
                    description: The UID of that member's pod.
                    maxLength: 64
                    type: string
                  size:
                    default: 0
                    description: The bytes of data copied so far.
                    format: int64
                    minimum: 0.0
                    type: integer
                required:
                - id
                - member
                - number
                - pod
                type: object
              bucket:
                description: The Bucket that holds it.
                maxLength: 253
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
              finishedAt:
                description: When it succeeded or failed.
                format: date-time
                type: string
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              point:
                description: Where in the archive's log it ends.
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
              progress:
                description: How much of the data is copied, such as 40%.
                maxLength: 16
                type: string
              progressedAt:
                description: When it last came any further.
                format: date-time
                type: string
            type: object
        required:
        - spec
        title: Backup
        type: object
    served: true
    storage: true
    subresources:
      status: {}
