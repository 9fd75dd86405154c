apiVersion: shoal.dev/v1alpha1
kind: Database
metadata: {name: orders}
spec:
  plan: postgres-ha
