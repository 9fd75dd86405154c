# Generated from api-types. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: objectstores.shoal.dev
spec:
  group: shoal.dev
  names:
    categories:
    - shoal
    kind: ObjectStore
    plural: objectstores
    shortNames:
    - shstore
    singular: objectstore
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.endpoint
      name: Endpoint
      type: string
    - jsonPath: .spec.bucket
      name: Bucket
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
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
          An S3-compatible store for backups. It is Ready once a real write, read and
          delete have worked.
        properties:
          spec:
            description: Where archives are kept. Its Secrets are in the manager's namespace.
            properties:
              bucket:
                description: The bucket. It is made if it is missing.
                maxLength: 63
                minLength: 3
                pattern: ^[a-z0-9][-.a-z0-9]*[a-z0-9]$
                type: string
              caCertificate:
                description: The authority of the store's certificate, as PEM, where it is not a public one.
                maxLength: 65536
                minLength: 1
                type: string
              credentialsLifetime:
                description: "How long scoped credentials last: 15m to 12h, and 1h when left out. They are renewed half-way. AWS allows no more than 1h when the manager's own identity is a role too."
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a length of time with its unit, such as 2s, 10m, 1h30m or 14d
                  rule: self.matches(r'(?i)^(\d{1,4}(\.\d)? ?(s|sec|m|min|h|d) ?|\d{1,12} ?(ms|s) ?)+$')
              credentialsSecretRef:
                description: >-
                  A Secret with the keys `AWS_ACCESS_KEY_ID` and `AWS_SECRET_ACCESS_KEY`. Left
                  out, the manager uses its pod's own identity to assume `roleArn`.
                properties:
                  name:
                    description: The object's name.
                    maxLength: 253
                    minLength: 1
                    type: string
                required:
                - name
                type: object
              endpoint:
                description: The store's URL, such as https://s3.example.com. Leave it out for Amazon S3.
                maxLength: 512
                pattern: ^[hH][tT][tT][pP][sS]?://[^\s/?#@]+/?$
                type: string
              grants:
                description: >-
                  Archives that a namespace may restore although an earlier namespace of the same
                  name wrote them.
                items:
                  description: Lets one namespace restore one archive.
                  properties:
                    archive:
                      description: The archive's UID, from `kubectl shoal archives -A`.
                      maxLength: 36
                      pattern: ^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$
                      type: string
                    namespaceUid:
                      description: >-
                        The `metadata.uid` of the namespace. The grant does not pass to a later
                        namespace of the same name.
                      maxLength: 36
                      pattern: ^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$
                      type: string
                  required:
                  - archive
                  - namespaceUid
                  type: object
                maxItems: 1024
                type: array
              podCredentials:
                description: "Scoped, the default, gives each database temporary credentials for its own archive, with no right to delete. Shared, for stores without STS, gives every database the store's own keys: any tenant can then delete any archive."
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be Scoped or Shared
                  rule: self.lowerAscii() in ["scoped", "shared"]
              prefix:
                description: A folder of the bucket to keep to, such as `clusters/east`.
                maxLength: 256
                pattern: ^/?([-_a-zA-Z0-9][-_.a-zA-Z0-9]*/?)*$
                type: string
              recoverFrom:
                description: >-
                  The IDs of the lost clusters that this one replaces, from their
                  `status.cluster`. Each namespace inherits the archives of the namespace that last had its name
                  there, and its Databases restore them unless their Plan sets `onExistingArchive`.
                  `unrecorded` stands for archives that have no recorded owner.
                items:
                  maxLength: 64
                  minLength: 1
                  type: string
                maxItems: 64
                type: array
              recoveryKeySecretRef:
                description: >-
                  A Secret whose key `recovery.key` holds the age identity that opens every
                  archive. Left out, it is the Secret `<name>-recovery-key`. `kubectl shoal
                  recovery-key` creates the key on your machine and uploads it.
                properties:
                  name:
                    description: The object's name.
                    maxLength: 253
                    minLength: 1
                    type: string
                required:
                - name
                type: object
              region:
                description: The region; us-east-1 when left out.
                maxLength: 64
                pattern: ^[-_a-zA-Z0-9]+$
                type: string
              roleArn:
                description: >-
                  The role that has the rights to the bucket. The manager assumes it for itself,
                  and narrowed for each database.
                maxLength: 2048
                minLength: 20
                pattern: ^arn:\S+$
                type: string
              sharedWith:
                description: >-
                  The IDs of other clusters that use this store and whose archives stay their
                  own, or `*` for all. A cluster that is new to a store waits until every other
                  cluster is listed here or in `recoverFrom`.
                items:
                  maxLength: 64
                  minLength: 1
                  type: string
                maxItems: 256
                type: array
              stsEndpoint:
                description: >-
                  The URL of the service that issues temporary credentials, where it is not
                  `endpoint`.
                maxLength: 512
                pattern: ^[hH][tT][tT][pP][sS]?://[^\s/?#@]+/?$
                type: string
              virtualHosted:
                description: >-
                  Puts the bucket in the host name, for an `endpoint` that does not take it in
                  the path.
                type: boolean
            required:
            - bucket
            type: object
            x-kubernetes-validations:
            - message: >-
                set credentialsSecretRef for static keys, or roleArn to use the manager's own
                identity
              rule: has(self.credentialsSecretRef) || has(self.roleArn)
            - message: "podCredentials: Shared hands out the keys of credentialsSecretRef, so it cannot go with roleArn"
              rule: "!has(self.podCredentials) || self.podCredentials.lowerAscii() != 'shared' || !has(self.roleArn)"
            - message: >-
                bucket and prefix never change, as the archives are there; publish another
                ObjectStore
              rule: "self.bucket == oldSelf.bucket && (has(self.prefix) ? has(oldSelf.prefix) && self.prefix == oldSelf.prefix : !has(oldSelf.prefix))"
          status:
            default:
              observedGeneration: -1
            description: Whether the store works.
            properties:
              cluster:
                description: This cluster's ID in the store, which is the UID of its `kube-system` namespace.
                maxLength: 64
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
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              recoveryKey:
                description: The public half of the recovery key.
                maxLength: 128
                type: string
            type: object
        required:
        - spec
        title: ObjectStore
        type: object
    served: true
    storage: true
    subresources:
      status: {}
