# Generated from the Helm chart. Do not edit.
---
# Source: shoal/templates/catalog.yaml
apiVersion: shoal.dev/v1alpha1
kind: Plan
metadata:
  name: postgres-dev
  labels:
    app.kubernetes.io/instance: "shoal-system"
    app.kubernetes.io/part-of: shoal
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
  annotations:
    helm.sh/resource-policy: keep
spec:
  description: One PostgreSQL server with no replica, for development and tests
  releases:
    - postgres-17.10
    - postgres-18.6
    - postgres-16.14
  objectStore: "backups"
  objectStoreOptional: false
  defaults:
    members: 1
    resources:
      requests: {cpu: 100m, memory: 512Mi}
      limits: {memory: 512Mi}
    storage: {size: 2Gi, maxSize: 100Gi}
  limits:
    members: {max: 1}
    memory: {max: 4Gi}
    storage: {max: 100Gi}
---
# Source: shoal/templates/catalog.yaml
apiVersion: shoal.dev/v1alpha1
kind: Plan
metadata:
  name: postgres-ha
  labels:
    app.kubernetes.io/instance: "shoal-system"
    app.kubernetes.io/part-of: shoal
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
  annotations:
    helm.sh/resource-policy: keep
spec:
  description: Replicated PostgreSQL with automatic failover
  releases:
    - postgres-17.10
    - postgres-18.6
    - postgres-16.14
  objectStore: "backups"
  objectStoreOptional: false
  defaults:
    members: 3
    resources:
      requests: {cpu: 100m, memory: 512Mi}
      limits: {memory: 512Mi}
    storage: {size: 2Gi, maxSize: 2Ti}
  limits:
    members: {min: 1, max: 7}
    memory: {max: 64Gi}
    storage: {max: 2Ti}
---
# Source: shoal/templates/catalog.yaml
apiVersion: shoal.dev/v1alpha1
kind: Plan
metadata:
  name: valkey-dev
  labels:
    app.kubernetes.io/instance: "shoal-system"
    app.kubernetes.io/part-of: shoal
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
  annotations:
    helm.sh/resource-policy: keep
spec:
  description: One Valkey server with no replica, for development and tests
  releases:
    - valkey-9.1.0
  objectStore: "backups"
  objectStoreOptional: false
  defaults:
    members: 1
    resources:
      requests: {cpu: 100m, memory: 256Mi}
      limits: {memory: 256Mi}
    storage: {size: 1Gi, maxSize: 100Gi}
  limits:
    members: {max: 1}
    memory: {max: 4Gi}
    storage: {max: 100Gi}
---
# Source: shoal/templates/catalog.yaml
apiVersion: shoal.dev/v1alpha1
kind: Plan
metadata:
  name: valkey-ha
  labels:
    app.kubernetes.io/instance: "shoal-system"
    app.kubernetes.io/part-of: shoal
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
  annotations:
    helm.sh/resource-policy: keep
spec:
  description: Replicated Valkey with automatic failover
  releases:
    - valkey-9.1.0
  objectStore: "backups"
  objectStoreOptional: false
  defaults:
    members: 3
    resources:
      requests: {cpu: 100m, memory: 256Mi}
      limits: {memory: 256Mi}
    storage: {size: 1Gi, maxSize: 2Ti}
  limits:
    members: {min: 1, max: 7}
    memory: {max: 64Gi}
    storage: {max: 2Ti}
---
# Source: shoal/templates/catalog.yaml
apiVersion: shoal.dev/v1alpha1
kind: Plan
metadata:
  name: redis-ha
  labels:
    app.kubernetes.io/instance: "shoal-system"
    app.kubernetes.io/part-of: shoal
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
  annotations:
    helm.sh/resource-policy: keep
spec:
  description: Replicated Redis with automatic failover
  releases:
    - redis-8.8.0
  objectStore: "backups"
  objectStoreOptional: false
  defaults:
    members: 3
    resources:
      requests: {cpu: 100m, memory: 256Mi}
      limits: {memory: 256Mi}
    storage: {size: 1Gi, maxSize: 2Ti}
  limits:
    members: {min: 1, max: 7}
    memory: {max: 64Gi}
    storage: {max: 2Ti}
---
# Source: shoal/templates/catalog.yaml
apiVersion: shoal.dev/v1alpha1
kind: Plan
metadata:
  name: mongodb-dev
  labels:
    app.kubernetes.io/instance: "shoal-system"
    app.kubernetes.io/part-of: shoal
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
  annotations:
    helm.sh/resource-policy: keep
spec:
  description: One MongoDB server with no replica, for development and tests
  releases:
    - mongodb-8.0.23
    - mongodb-7.0.34
  failureTimeout: 5s
  objectStore: "backups"
  objectStoreOptional: false
  defaults:
    members: 1
    resources:
      requests: {cpu: 100m, memory: 1Gi}
      limits: {memory: 1Gi}
    storage: {size: 2Gi, maxSize: 100Gi}
  limits:
    members: {max: 1}
    memory: {max: 4Gi}
    storage: {max: 100Gi}
---
# Source: shoal/templates/catalog.yaml
apiVersion: shoal.dev/v1alpha1
kind: Plan
metadata:
  name: mongodb-ha
  labels:
    app.kubernetes.io/instance: "shoal-system"
    app.kubernetes.io/part-of: shoal
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
  annotations:
    helm.sh/resource-policy: keep
spec:
  description: Replicated MongoDB with automatic failover
  releases:
    - mongodb-8.0.23
    - mongodb-7.0.34
  failureTimeout: 5s
  objectStore: "backups"
  objectStoreOptional: false
  defaults:
    members: 3
    resources:
      requests: {cpu: 100m, memory: 1Gi}
      limits: {memory: 1Gi}
    storage: {size: 2Gi, maxSize: 2Ti}
  limits:
    members: {min: 1, max: 5}
    memory: {max: 64Gi}
    storage: {max: 2Ti}
---
# Source: shoal/templates/catalog.yaml
apiVersion: shoal.dev/v1alpha1
kind: Release
metadata:
  name: postgres-17.10
  labels:
    app.kubernetes.io/instance: "shoal-system"
    app.kubernetes.io/part-of: shoal
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
  annotations:
    helm.sh/resource-policy: keep
spec:
  engine: PostgreSQL
  version: "17.10"
  image: postgres:17.10
---
# Source: shoal/templates/catalog.yaml
apiVersion: shoal.dev/v1alpha1
kind: Release
metadata:
  name: postgres-18.6
  labels:
    app.kubernetes.io/instance: "shoal-system"
    app.kubernetes.io/part-of: shoal
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
  annotations:
    helm.sh/resource-policy: keep
spec:
  engine: PostgreSQL
  version: "18.6"
  image: postgres:18.6
---
# Source: shoal/templates/catalog.yaml
apiVersion: shoal.dev/v1alpha1
kind: Release
metadata:
  name: postgres-16.14
  labels:
    app.kubernetes.io/instance: "shoal-system"
    app.kubernetes.io/part-of: shoal
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
  annotations:
    helm.sh/resource-policy: keep
spec:
  engine: PostgreSQL
  version: "16.14"
  image: postgres:16.14
---
# Source: shoal/templates/catalog.yaml
apiVersion: shoal.dev/v1alpha1
kind: Release
metadata:
  name: valkey-9.1.0
  labels:
    app.kubernetes.io/instance: "shoal-system"
    app.kubernetes.io/part-of: shoal
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
  annotations:
    helm.sh/resource-policy: keep
spec:
  engine: Valkey
  version: "9.1.0"
  image: valkey/valkey:9.1.0
---
# Source: shoal/templates/catalog.yaml
apiVersion: shoal.dev/v1alpha1
kind: Release
metadata:
  name: redis-8.8.0
  labels:
    app.kubernetes.io/instance: "shoal-system"
    app.kubernetes.io/part-of: shoal
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
  annotations:
    helm.sh/resource-policy: keep
spec:
  engine: Redis
  version: "8.8.0"
  image: redis:8.8.0
---
# Source: shoal/templates/catalog.yaml
apiVersion: shoal.dev/v1alpha1
kind: Release
metadata:
  name: mongodb-8.0.23
  labels:
    app.kubernetes.io/instance: "shoal-system"
    app.kubernetes.io/part-of: shoal
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
  annotations:
    helm.sh/resource-policy: keep
spec:
  engine: MongoDB
  version: "8.0.23"
  image: mongo:8.0.23
---
# Source: shoal/templates/catalog.yaml
apiVersion: shoal.dev/v1alpha1
kind: Release
metadata:
  name: mongodb-7.0.34
  labels:
    app.kubernetes.io/instance: "shoal-system"
    app.kubernetes.io/part-of: shoal
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
  annotations:
    helm.sh/resource-policy: keep
spec:
  engine: MongoDB
  version: "7.0.34"
  image: mongo:7.0.34
