# Generated from api-types. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: certificates.shoal.dev
spec:
  group: shoal.dev
  names:
    categories:
    - shoal
    kind: Certificate
    plural: certificates
    shortNames:
    - shcert
    singular: certificate
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.secretName
      name: Secret
      type: string
    - jsonPath: .status.notAfter
      name: Expires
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
        description: A server certificate from a database's own authority. Written by controllers.
        properties:
          spec:
            description: The certificate to issue.
            properties:
              authoritySecretName:
                description: The Secret that holds the authority. It is made if it is missing.
                maxLength: 253
                minLength: 1
                type: string
              dnsNames:
                description: The names that the certificate is valid for.
                items:
                  maxLength: 253
                  minLength: 1
                  type: string
                maxItems: 64
                minItems: 1
                type: array
              secretName:
                description: The Secret that gets `tls.crt`, `tls.key` and `ca.crt`.
                maxLength: 253
                minLength: 1
                type: string
            required:
            - authoritySecretName
            - dnsNames
            - secretName
            type: object
          status:
            default:
              observedGeneration: -1
            description: The certificate that was issued.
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
              notAfter:
                description: When it expires.
                format: date-time
                type: string
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
            type: object
        required:
        - spec
        title: Certificate
        type: object
    served: true
    storage: true
    subresources:
      status: {}
