# Where backups go. The catalog's Plans use the ObjectStore of this name. Its Secrets are in the manager's namespace.
# Create its recovery key first: kubectl shoal recovery-key backups --file recovery.key
apiVersion: shoal.dev/v1alpha1
kind: ObjectStore
metadata:
  name: backups
spec:
  # Leave it out for Amazon S3, and set region and roleArn.
  endpoint: https://s3.example.com
  # It is made if it is missing.
  bucket: backups
  # With the keys AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
  credentialsSecretRef: {name: s3}
  # On a cluster that replaces a lost one, that cluster's status.cluster:
  # recoverFrom: [0f6c1a52-7b1e-4c55-9d0a-3c2f8e6b7a41]
  # For a private authority:
  # caCertificate: |
  #   -----BEGIN CERTIFICATE-----
  #   ...
