# Generated from the Helm chart. Do not edit.
apiVersion: v1
kind: Namespace
metadata:
  name: shoal-system
---
# Source: shoal/templates/budget.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: shoal-manager
  namespace: "shoal-system"
  labels:
    app.kubernetes.io/name: shoal-manager
    app.kubernetes.io/instance: "shoal-system"
    app.kubernetes.io/part-of: shoal
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
spec:
  # Neither a lone replica nor a broken one blocks a drain.
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: shoal-manager

---
# Source: shoal/templates/charts.yaml
# Helm renders tenants' values and needs wide rights, so it runs apart from the process that fails databases over.
apiVersion: v1
kind: ServiceAccount
metadata: {"labels":{"app.kubernetes.io/instance":"shoal-system","app.kubernetes.io/managed-by":"Helm","app.kubernetes.io/name":"shoal-charts","app.kubernetes.io/part-of":"shoal","app.kubernetes.io/version":"0.1.0"},"name":"shoal-charts","namespace":"shoal-system"}
---
# Source: shoal/templates/node.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: shoal-node
  namespace: "shoal-system"
  labels:
    app.kubernetes.io/instance: "shoal-system"
    app.kubernetes.io/part-of: shoal
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
---
# Source: shoal/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: shoal-manager
  namespace: "shoal-system"
  labels:
    app.kubernetes.io/name: shoal-manager
    app.kubernetes.io/instance: "shoal-system"
    app.kubernetes.io/part-of: shoal
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
---
# Source: shoal/templates/charts.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {"labels":{"app.kubernetes.io/instance":"shoal-system","app.kubernetes.io/managed-by":"Helm","app.kubernetes.io/name":"shoal-charts","app.kubernetes.io/part-of":"shoal","app.kubernetes.io/version":"0.1.0"},"name":"shoal-manager-charts"}
rules:
  - {apiGroups: [shoal.dev], resources: [chartservices], verbs: [get, list, watch, patch, update]}
  - {apiGroups: [shoal.dev], resources: [chartservices/status], verbs: [patch]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
  - {apiGroups: [""], resources: [namespaces], verbs: [get]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get, create, patch, delete]}
  # Nobody holds rights on a kind that is new, so granting them takes escalate.
  - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], verbs: [get, create, patch, delete, escalate]}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [rolebindings], verbs: [get, create, delete]}
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: ["edit","admin"]
    verbs: [bind]
---
# Source: shoal/templates/kinds.yaml
# The kinds of ChartServices, and of controllers that others add, join the manager's rights through this.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: shoal-manager-kinds
  labels:
    app.kubernetes.io/name: shoal-manager
    app.kubernetes.io/instance: "shoal-system"
    app.kubernetes.io/part-of: shoal
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
  annotations:
    # Deleted along with a role that it gathers, it can be written back by Kubernetes without labels, and block the next install.
    helm.sh/resource-policy: keep
aggregationRule:
  clusterRoleSelectors:
    - matchLabels: {shoal.dev/aggregate-to-manager: "true"}
---
# Source: shoal/templates/node.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: shoal-node
  labels:
    app.kubernetes.io/instance: "shoal-system"
    app.kubernetes.io/part-of: shoal
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
  # As it stops, it asks whether it is being uninstalled.
  - {apiGroups: [apps], resources: [daemonsets], resourceNames: [shoal-node], verbs: [get]}
---
# Source: shoal/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: shoal-manager
  labels:
    app.kubernetes.io/name: shoal-manager
    app.kubernetes.io/instance: "shoal-system"
    app.kubernetes.io/part-of: shoal
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
rules:
  # What it only reads.
  - apiGroups: [shoal.dev]
    resources: [objectstores, plans, releases, rollouts, users]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [namespaces, persistentvolumes]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [list, watch]

  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    verbs: [get]

  # What people write. It adds (patch) and removes (update) its finalizers, and prunes finished Operations.
  - apiGroups: [shoal.dev]
    resources: [chartservices, databases, migrations]
    verbs: [get, list, watch, patch, update]
  - apiGroups: [shoal.dev]
    resources: [operations]
    verbs: [list, watch, create, get, patch, update, delete, override]

  # It marks a finished Rollout, so that a copy of it does not run again.
  - apiGroups: [shoal.dev]
    resources: [rollouts]
    verbs: [patch]

  # A Migration cordons them.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch, patch]

  # What it makes and puts right. Taking back an object that has lost its labels or its owner needs get and patch, and
  # also delete where the API server enforces permissions on owner references.
  - apiGroups: [shoal.dev]
    resources: [backups, buckets, certificates, firewalls, formations, leaderships, members, poolers]
    verbs: [list, watch, create, update, get, patch, delete]
  - apiGroups: [""]
    resources: [secrets, serviceaccounts, services]
    verbs: [list, watch, create, update, get, patch, delete]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch, create, update, get, patch, delete]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list, watch, create, update, get, patch, delete]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [list, watch, create, update, get, patch, delete]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch, create, update, get, patch, delete]
  - apiGroups: [cert-manager.io]
    resources: [certificates]
    verbs: [get, create, patch]
  # It can grant agents only what this role holds.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [rolebindings, roles]
    verbs: [list, watch, create, update, get, patch, delete]

  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [list, watch, create, update, get, patch, delete]

  # What it makes and deletes, but never replaces whole.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, create, get, patch, delete]
  - apiGroups: [""]
    resources: [pods/resize]
    verbs: [patch]

  # What it reports.
  - apiGroups: [shoal.dev]
    resources:
      - backups/status
      - buckets/status
      - certificates/status
      - chartservices/status
      - databases/status
      - firewalls/status
      - formations/status
      - leaderships/status
      - members/status
      - migrations/status
      - objectstores/status
      - operations/status
      - poolers/status
      - rollouts/status
      - users/status
    verbs: [patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]

  # The owners whose children set blockOwnerDeletion.
  - apiGroups: [shoal.dev]
    resources:
      - buckets/finalizers
      - certificates/finalizers
      - databases/finalizers
      - firewalls/finalizers
      - formations/finalizers
      - members/finalizers
      - migrations/finalizers
      - poolers/finalizers
      - rollouts/finalizers
      - users/finalizers
    verbs: [update]
---
# Source: shoal/templates/roles.yaml
# Roles for people. None of them writes what controllers make, or any status.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: shoal-view
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
    app.kubernetes.io/instance: "shoal-system"
    app.kubernetes.io/part-of: shoal
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
rules:
  - {apiGroups: [shoal.dev], resources: [backups, databases, databases/scale, operations, users, certificates, firewalls, formations, leaderships, members, poolers], verbs: [get, list, watch]}
---
# Source: shoal/templates/roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: shoal-tenant
  labels:
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    app.kubernetes.io/instance: "shoal-system"
    app.kubernetes.io/part-of: shoal
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
rules:
  - {apiGroups: [shoal.dev], resources: [backups, databases, databases/scale, operations, users, certificates, firewalls, formations, leaderships, members, poolers], verbs: [get, list, watch]}
  - {apiGroups: [shoal.dev], resources: [backups, databases, databases/scale, operations, users], verbs: [create, update, patch, delete, deletecollection]}
---
# Source: shoal/templates/roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: shoal-sre
  labels:
    app.kubernetes.io/instance: "shoal-system"
    app.kubernetes.io/part-of: shoal
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
rules:
  - {apiGroups: [shoal.dev], resources: [backups, databases, databases/scale, operations, users, certificates, firewalls, formations, leaderships, members, poolers, buckets, chartservices, migrations, objectstores, plans, releases, rollouts], verbs: [get, list, watch]}
  - {apiGroups: [shoal.dev], resources: [backups, migrations, operations, rollouts], verbs: [create, update, patch, delete, deletecollection]}
  - {apiGroups: [shoal.dev], resources: [operations], verbs: [override]}
  - {apiGroups: [shoal.dev], resources: [databases, databases/scale], verbs: [update, patch]}
---
# Source: shoal/templates/roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: shoal-platform
  labels:
    app.kubernetes.io/instance: "shoal-system"
    app.kubernetes.io/part-of: shoal
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
rules:
  - {apiGroups: [shoal.dev], resources: [backups, databases, databases/scale, operations, users, certificates, firewalls, formations, leaderships, members, poolers, buckets, chartservices, migrations, objectstores, plans, releases, rollouts], verbs: [get, list, watch]}
  - {apiGroups: [shoal.dev], resources: [chartservices, objectstores, plans, releases], verbs: [create, update, patch, delete, deletecollection]}
  - {apiGroups: [shoal.dev], resources: [buckets], verbs: [delete]}
  # Archives belong to a namespace's UID.
  - {apiGroups: [""], resources: [namespaces], verbs: [get, list]}
---
# Source: shoal/templates/roles.yaml
# A RoleBinding cannot give a tenant anything cluster-wide.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: shoal-catalog
  labels:
    app.kubernetes.io/instance: "shoal-system"
    app.kubernetes.io/part-of: shoal
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
rules:
  - {apiGroups: [shoal.dev], resources: [plans, releases], verbs: [get, list, watch]}
---
# Source: shoal/templates/charts.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {"labels":{"app.kubernetes.io/instance":"shoal-system","app.kubernetes.io/managed-by":"Helm","app.kubernetes.io/name":"shoal-charts","app.kubernetes.io/part-of":"shoal","app.kubernetes.io/version":"0.1.0"},"name":"shoal-manager-charts"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: shoal-manager-charts}
subjects:
  - {kind: ServiceAccount, name: shoal-charts, namespace: "shoal-system"}
---
# Source: shoal/templates/kinds.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: shoal-manager-kinds
  labels:
    app.kubernetes.io/name: shoal-manager
    app.kubernetes.io/instance: "shoal-system"
    app.kubernetes.io/part-of: shoal
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: shoal-manager-kinds}
subjects:
  - {kind: ServiceAccount, name: shoal-manager, namespace: "shoal-system"}
  - {kind: ServiceAccount, name: shoal-charts, namespace: "shoal-system"}

---
# Source: shoal/templates/node.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: shoal-node
  labels:
    app.kubernetes.io/instance: "shoal-system"
    app.kubernetes.io/part-of: shoal
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: shoal-node}
subjects:
  - {kind: ServiceAccount, name: shoal-node, namespace: "shoal-system"}
---
# Source: shoal/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: shoal-manager
  labels:
    app.kubernetes.io/name: shoal-manager
    app.kubernetes.io/instance: "shoal-system"
    app.kubernetes.io/part-of: shoal
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: shoal-manager}
subjects:
  - {kind: ServiceAccount, name: shoal-manager, namespace: "shoal-system"}
---
# Source: shoal/templates/roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: shoal-catalog
  labels:
    app.kubernetes.io/instance: "shoal-system"
    app.kubernetes.io/part-of: shoal
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: shoal-catalog}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}

---
# Source: shoal/templates/charts.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {"labels":{"app.kubernetes.io/instance":"shoal-system","app.kubernetes.io/managed-by":"Helm","app.kubernetes.io/name":"shoal-charts","app.kubernetes.io/part-of":"shoal","app.kubernetes.io/version":"0.1.0"},"name":"shoal-manager-charts","namespace":"shoal-system"}
rules:
  # Packaged charts, and the credentials of registries.
  - {apiGroups: [""], resources: [configmaps, secrets], verbs: [get]}
  # Each chart acts as an account of this namespace that is bound in one tenant's.
  - {apiGroups: [""], resources: [serviceaccounts], verbs: [impersonate]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [shoal-manager-chart], verbs: [get, update]}
---
# Source: shoal/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: shoal-manager-election
  namespace: "shoal-system"
  labels:
    app.kubernetes.io/name: shoal-manager
    app.kubernetes.io/instance: "shoal-system"
    app.kubernetes.io/part-of: shoal
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
rules:
  # No resourceNames, since the Lease's name follows the chosen controllers.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
---
# Source: shoal/templates/charts.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {"labels":{"app.kubernetes.io/instance":"shoal-system","app.kubernetes.io/managed-by":"Helm","app.kubernetes.io/name":"shoal-charts","app.kubernetes.io/part-of":"shoal","app.kubernetes.io/version":"0.1.0"},"name":"shoal-manager-charts","namespace":"shoal-system"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: shoal-manager-charts}
subjects:
  - {kind: ServiceAccount, name: shoal-charts, namespace: "shoal-system"}
---
# Source: shoal/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: shoal-manager-election
  namespace: "shoal-system"
  labels:
    app.kubernetes.io/name: shoal-manager
    app.kubernetes.io/instance: "shoal-system"
    app.kubernetes.io/part-of: shoal
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: shoal-manager-election}
subjects:
  - {kind: ServiceAccount, name: shoal-manager, namespace: "shoal-system"}

---
# Source: shoal/templates/node.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: shoal-node
  namespace: "shoal-system"
  labels:
    app.kubernetes.io/name: shoal-node
    app.kubernetes.io/instance: "shoal-system"
    app.kubernetes.io/part-of: shoal
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
spec:
  updateStrategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 34%}
  selector:
    matchLabels:
      app.kubernetes.io/name: shoal-node
  template:
    metadata:
      labels:
        app.kubernetes.io/name: shoal-node
        app.kubernetes.io/instance: "shoal-system"
        app.kubernetes.io/part-of: shoal
        app.kubernetes.io/version: "0.1.0"
        app.kubernetes.io/managed-by: Helm
    spec:
      serviceAccountName: shoal-node
      enableServiceLinks: false
      hostNetwork: true
      terminationGracePeriodSeconds: 10
      nodeSelector: {kubernetes.io/os: linux}
      tolerations: [{operator: Exists}]
      containers:
        - name: node
          image: "shoal-node:0.1.0"
          args:
            - "--log-level=info"
            - --node-controllers=node-reset
          env:
            - name: SHOAL_NODE
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          resources:
            requests: {cpu: 5m, memory: 32Mi}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile: {type: RuntimeDefault}
            capabilities: {drop: [ALL], add: [NET_ADMIN, NET_RAW]}

---
# Source: shoal/templates/charts.yaml
apiVersion: apps/v1
kind: Deployment
metadata: {"labels":{"app.kubernetes.io/instance":"shoal-system","app.kubernetes.io/managed-by":"Helm","app.kubernetes.io/name":"shoal-charts","app.kubernetes.io/part-of":"shoal","app.kubernetes.io/version":"0.1.0"},"name":"shoal-charts","namespace":"shoal-system"}
spec:
  replicas: 1
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: shoal-charts}
  template:
    metadata:
      labels: {"app.kubernetes.io/instance":"shoal-system","app.kubernetes.io/managed-by":"Helm","app.kubernetes.io/name":"shoal-charts","app.kubernetes.io/part-of":"shoal","app.kubernetes.io/version":"0.1.0"}
    spec:
      serviceAccountName: shoal-charts
      terminationGracePeriodSeconds: 10
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - {name: helm, emptyDir: {}}
      containers:
        - name: manager
          image: "shoal-manager:0.1.0"
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources: {"limits":{"memory":"2Gi"},"requests":{"cpu":"10m","memory":"64Mi"}}
          args:
            - "--log-level=info"
            - --controllers=chart
          volumeMounts:
            - {name: helm, mountPath: /tmp}
          ports:
            - {name: http, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 4

---
# Source: shoal/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shoal-manager
  namespace: "shoal-system"
  labels:
    app.kubernetes.io/name: shoal-manager
    app.kubernetes.io/instance: "shoal-system"
    app.kubernetes.io/part-of: shoal
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
spec:
  replicas: 2
  # An old pod makes room for each new one, so a rollout needs no spare capacity.
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  selector:
    matchLabels:
      app.kubernetes.io/name: shoal-manager
  template:
    metadata:
      labels:
        app.kubernetes.io/name: shoal-manager
        app.kubernetes.io/instance: "shoal-system"
        app.kubernetes.io/part-of: shoal
        app.kubernetes.io/version: "0.1.0"
        app.kubernetes.io/managed-by: Helm
    spec:
      serviceAccountName: shoal-manager
      terminationGracePeriodSeconds: 10
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: shoal-manager
            - weight: 100
              podAffinityTerm:
                topologyKey: topology.kubernetes.io/zone
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: shoal-manager
      volumes:
        - {name: helm, emptyDir: {}}
      containers:
        - name: manager
          image: "shoal-manager:0.1.0"
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources:
            requests:
              cpu: 20m
              memory: 64Mi
          args:
            - "--log-level=info"
            - --without=chart
          env:
            - name: SHOAL_AGENT_IMAGE
              value: "shoal-agent:0.1.0"
            - name: SHOAL_POOLER_IMAGE
              value: "shoal-pooler:0.1.0"
          volumeMounts:
            - {name: helm, mountPath: /tmp}
          ports:
            - {name: http, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 4

---
# Source: shoal/templates/priority.yaml
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: shoal-failover
  labels:
    app.kubernetes.io/instance: "shoal-system"
    app.kubernetes.io/part-of: shoal
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
spec:
  priorityLevelConfiguration: {name: shoal-failover}
  matchingPrecedence: 1000
  # Each database's agents have an account of their own, so one database cannot crowd out another.
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - {kind: Group, group: {name: "system:serviceaccounts"}}
      resourceRules:
        - {apiGroups: [shoal.dev], resources: [leaderships], verbs: [get, update], namespaces: ["*"]}
        - {apiGroups: [shoal.dev], resources: [members/status], verbs: [patch], namespaces: ["*"]}
---
# Source: shoal/templates/priority.yaml
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: shoal-election
  labels:
    app.kubernetes.io/instance: "shoal-system"
    app.kubernetes.io/part-of: shoal
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
spec:
  priorityLevelConfiguration: {name: shoal-election}
  matchingPrecedence: 999
  rules:
    - subjects:
        - {kind: ServiceAccount, serviceAccount: {name: shoal-manager, namespace: "shoal-system"}}
      resourceRules:
        - {apiGroups: [shoal.dev], resources: [leaderships], verbs: [update], namespaces: ["*"]}
        - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [create, update], namespaces: ["*"]}
---
# Source: shoal/templates/priority.yaml
# The manager's own news of a Member is no part of an election, and there can be much of it.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: shoal-routine
  labels:
    app.kubernetes.io/instance: "shoal-system"
    app.kubernetes.io/part-of: shoal
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
spec:
  priorityLevelConfiguration: {name: workload-low}
  matchingPrecedence: 999
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - {kind: ServiceAccount, serviceAccount: {name: shoal-manager, namespace: "shoal-system"}}
      resourceRules:
        - {apiGroups: [shoal.dev], resources: [members/status], verbs: [patch], namespaces: ["*"]}
---
# Source: shoal/templates/priority.yaml
# Nor may that news cost the manager its Lease.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: shoal-lease
  labels:
    app.kubernetes.io/instance: "shoal-system"
    app.kubernetes.io/part-of: shoal
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
spec:
  priorityLevelConfiguration: {name: leader-election}
  matchingPrecedence: 999
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - {kind: ServiceAccount, serviceAccount: {name: shoal-manager, namespace: "shoal-system"}}
        - {kind: ServiceAccount, serviceAccount: {name: shoal-charts, namespace: "shoal-system"}}
      resourceRules:
        - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update], namespaces: ["shoal-system"]}

---
# Source: shoal/templates/priority.yaml
# When the API server is overloaded, an election's requests queue behind no others.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: shoal-failover
  labels:
    app.kubernetes.io/instance: "shoal-system"
    app.kubernetes.io/part-of: shoal
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 20
    lendablePercent: 0
    # An API server that is this far behind lacks processors, and to admit more would only slow each request.
    borrowingLimitPercent: 0
    limitResponse:
      type: Queue
      queuing: {queues: 64, handSize: 6, queueLengthLimit: 100}
---
# Source: shoal/templates/priority.yaml
# The manager's part in an election waits behind no agents. A lost node sets hundreds of them writing, and with one account it
# would get the share of one database.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: shoal-election
  labels:
    app.kubernetes.io/instance: "shoal-system"
    app.kubernetes.io/part-of: shoal
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 10
    lendablePercent: 0
    limitResponse:
      type: Queue
      queuing: {queues: 1, handSize: 1, queueLengthLimit: 600}
---
# Source: shoal/templates/admission.yaml
# Admission comes before a deletion of any kind begins, which a finalizer does not.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: shoal-deletion-protection
  labels:
    app.kubernetes.io/instance: "shoal-system"
    app.kubernetes.io/part-of: shoal
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [shoal.dev], apiVersions: [v1alpha1], resources: [databases], operations: [DELETE]}
  validations:
    - expression: has(oldObject.metadata.deletionTimestamp) || !oldObject.spec.?deletionProtection.orValue(oldObject.?status.?defaultDeletionProtection.orValue(false))
      messageExpression: >-
        'Database ' + oldObject.metadata.name + ' has deletionProtection; set spec.deletionProtection to false first'
      reason: Forbidden
---
# Source: shoal/templates/admission.yaml
# Deleting a namespace would take a protected Database's pods and volumes. Each Database in it is a parameter here.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: shoal-namespace-protection
  labels:
    app.kubernetes.io/instance: "shoal-system"
    app.kubernetes.io/part-of: shoal
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
spec:
  paramKind: {apiVersion: shoal.dev/v1alpha1, kind: Database}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [namespaces], operations: [DELETE]}
  validations:
    - expression: has(params.metadata.deletionTimestamp) || !params.spec.?deletionProtection.orValue(params.?status.?defaultDeletionProtection.orValue(false))
      messageExpression: >-
        'Database ' + params.metadata.name + ' in this namespace has deletionProtection; set its spec.deletionProtection to false first'
      reason: Forbidden
---
# Source: shoal/templates/admission.yaml
# The same for a protected Database's PVCs. The manager still removes those of the members that it has replaced.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: shoal-volume-protection
  labels:
    app.kubernetes.io/instance: "shoal-system"
    app.kubernetes.io/part-of: shoal
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
spec:
  paramKind: {apiVersion: shoal.dev/v1alpha1, kind: Database}
  matchConstraints:
    objectSelector: {matchExpressions: [{key: shoal.dev/database, operator: Exists}]}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [persistentvolumeclaims], operations: [DELETE]}
  matchConditions:
    - {name: not-the-manager, expression: "!request.userInfo.username.matches('^system:serviceaccount:[^:]+:shoal-manager$')"}
    # A drill's PVC has an owner, and holds nothing of value.
    - {name: holds-data, expression: "!has(oldObject.metadata.deletionTimestamp) && !has(oldObject.metadata.ownerReferences)"}
  validations:
    - expression: >-
        params.metadata.name != oldObject.metadata.labels['shoal.dev/database']
        || has(params.metadata.deletionTimestamp) || !params.spec.?deletionProtection.orValue(params.?status.?defaultDeletionProtection.orValue(false))
      messageExpression: >-
        'PVC ' + oldObject.metadata.name + ' belongs to Database ' + params.metadata.name
        + ', which has deletionProtection; set its spec.deletionProtection to false first, or rebuild a replica with a resync Operation'
      reason: Forbidden
---
# Source: shoal/templates/admission.yaml
# A deleted PVC lasts only as long as its pod, so the leader's pod and its owners stay until the data is copied. Each of
# Shoal's PVCs in the namespace is a parameter here.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: shoal-deleted-volume
  labels:
    app.kubernetes.io/instance: "shoal-system"
    app.kubernetes.io/part-of: shoal
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
spec:
  # Failover may need a pod deleted, so a policy that cannot be evaluated refuses nothing.
  failurePolicy: Ignore
  paramKind: {apiVersion: v1, kind: PersistentVolumeClaim}
  matchConstraints:
    objectSelector: {matchExpressions: [{key: shoal.dev/database, operator: Exists}]}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [DELETE]}
      - {apiGroups: [shoal.dev], apiVersions: [v1alpha1], resources: [formations, members], operations: [DELETE]}
  matchConditions:
    - {name: pvc-is-deleted, expression: "has(params.metadata.deletionTimestamp) && !has(oldObject.metadata.deletionTimestamp)"}
    - {name: not-forced, expression: "request.options.?gracePeriodSeconds.orValue(1) != 0"}
    # The garbage collector, which cleans up after a deleted Database, names each object's UID.
    - {name: not-garbage, expression: "!request.options.?preconditions.?uid.hasValue() || request.userInfo.username.matches('^system:serviceaccount:[^:]+:shoal-manager$')"}
  variables:
    - {name: it, expression: dyn(oldObject)}
    - name: holdsTheData
      expression: >-
        request.resource.resource == 'formations'
        ? params.metadata.labels['shoal.dev/database'] == oldObject.metadata.name
        && variables.it.?status.?conditions.orValue([]).exists(one, one.reason == 'VolumeDeleted')
        : params.metadata.name == oldObject.metadata.name && (request.resource.resource == 'pods'
        ? oldObject.metadata.labels[?'shoal.dev/role'].orValue('') == 'leader'
        : !variables.it.spec.retiring && variables.it.?status.?agent.?activity.orValue('') == 'Leading')
  validations:
    - expression: "!variables.holdsTheData || has(namespaceObject.metadata.deletionTimestamp)"
      messageExpression: >-
        'PVC ' + params.metadata.name + ' was deleted, and its data would go with this ' + request.kind.kind
        + '; wait until Shoal has copied it to a new member, or give the data up with --force'
      reason: Forbidden
---
# Source: shoal/templates/admission.yaml
# Foreground deletion of a Database, which is Argo CD's default, would end the pods before the leader has removed its
# import's slot. The garbage collector tries again, and succeeds once the Database has taken the import out of the Formation.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: shoal-following-import
  labels:
    app.kubernetes.io/instance: "shoal-system"
    app.kubernetes.io/part-of: shoal
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [shoal.dev], apiVersions: [v1alpha1], resources: [formations], operations: [DELETE]}
  matchConditions:
    - {name: in-the-foreground, expression: "request.options.?propagationPolicy.orValue('') == 'Foreground'"}
  validations:
    - expression: >-
        has(oldObject.metadata.deletionTimestamp) || !oldObject.spec.established
        || !dyn(oldObject.spec).?setup.orValue({})[?'import'].?follow.orValue(false)
      message: its import has a replication slot at the source, which deleting the Database removes first
      reason: Forbidden
---
# Source: shoal/templates/admission.yaml
# A rule of the CRD's own cannot see the object's namespace.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: shoal-source-namespace
  labels:
    app.kubernetes.io/instance: "shoal-system"
    app.kubernetes.io/part-of: shoal
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [shoal.dev], apiVersions: [v1alpha1], resources: [databases], operations: [CREATE, UPDATE]}
  matchConditions:
    - {name: source-is-new, expression: "has(object.spec.source) && (oldObject == null || !has(oldObject.spec.source))"}
  validations:
    - expression: object.spec.source.?backupRef.?namespace.orValue(request.namespace) == request.namespace
      message: spec.source.backupRef is in another namespace; a database is restored only within its own
    - expression: object.spec.source.?databaseRef.?namespace.orValue(request.namespace) == request.namespace
      message: spec.source.databaseRef is in another namespace; a database is restored only within its own
    - expression: object.spec.source.?archive.?namespace.orValue(request.namespace) == request.namespace
      message: spec.source.archive is in another namespace; a database is restored only within its own
---
# Source: shoal/templates/admission.yaml
# Only admission knows who asks. Each Formation of the namespace is a parameter here.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: shoal-tenant-operations
  labels:
    app.kubernetes.io/instance: "shoal-system"
    app.kubernetes.io/part-of: shoal
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
spec:
  paramKind: {apiVersion: shoal.dev/v1alpha1, kind: Formation}
  matchConstraints:
    resourceRules:
      - {apiGroups: [shoal.dev], apiVersions: [v1alpha1], resources: [operations], operations: [CREATE, UPDATE]}
  matchConditions:
    - {name: spec-is-new, expression: "oldObject == null || object.spec != oldObject.spec"}
  validations:
    - expression: >-
        params.metadata.name != object.spec.databaseRef.name || !has(params.spec.tenantOperations)
        || params.spec.tenantOperations.exists(job, job.lowerAscii() in dyn(object).spec)
        || authorizer.group('shoal.dev').resource('operations').namespace(request.namespace).check('override').allowed()
      messageExpression: >-
        'plan ' + params.spec.plan + ' leaves this job to SREs; tenants may ask for [' + params.spec.tenantOperations.join(', ').lowerAscii() + ']'
      reason: Forbidden
---
# Source: shoal/templates/admission.yaml
# A Database that is wrong already can still be edited, and deleted.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: shoal-no-downgrade
  labels:
    app.kubernetes.io/instance: "shoal-system"
    app.kubernetes.io/part-of: shoal
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [shoal.dev], apiVersions: [v1alpha1], resources: [databases], operations: [UPDATE]}
  matchConditions:
    - {name: it-runs, expression: "has(object.spec.version) && oldObject.?status.version.hasValue()"}
  variables:
    - {name: runs, expression: "string(oldObject.status.version).split('.')[0]"}
  validations:
    - expression: >-
        int(string(object.spec.version).split('.')[0]) >= int(variables.runs)
        || has(oldObject.spec.version) && string(oldObject.spec.version) == string(object.spec.version)
      messageExpression: >-
        'it runs version ' + variables.runs + ', and there is no downgrade; restore a Backup from before the upgrade into another Database'
---
# Source: shoal/templates/admission.yaml
# Someone who means months would otherwise lose their backups within minutes.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: shoal-retention
  labels:
    app.kubernetes.io/instance: "shoal-system"
    app.kubernetes.io/part-of: shoal
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [shoal.dev], apiVersions: [v1alpha1], resources: [databases, plans], operations: [CREATE, UPDATE]}
  variables:
    - name: shape
      expression: dyn(object.spec).?defaults.orValue(dyn(object.spec))
  validations:
    - expression: >-
        has(object.metadata.deletionTimestamp) ||
        !string(variables.shape.?backups.?retention.orValue('')).matches('^[0-9.]+ ?[mM] ?$')
      message: in backups.retention, m could mean months or minutes; write 30d for a month, or 30min
---
# Source: shoal/templates/admission.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: shoal-deletion-protection
  labels:
    app.kubernetes.io/instance: "shoal-system"
    app.kubernetes.io/part-of: shoal
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
spec:
  policyName: shoal-deletion-protection
  validationActions: [Deny]
---
# Source: shoal/templates/admission.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: shoal-namespace-protection
  labels:
    app.kubernetes.io/instance: "shoal-system"
    app.kubernetes.io/part-of: shoal
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
spec:
  policyName: shoal-namespace-protection
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
  validationActions: [Deny]
---
# Source: shoal/templates/admission.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: shoal-volume-protection
  labels:
    app.kubernetes.io/instance: "shoal-system"
    app.kubernetes.io/part-of: shoal
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
spec:
  policyName: shoal-volume-protection
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
  validationActions: [Deny]
---
# Source: shoal/templates/admission.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: shoal-deleted-volume
  labels:
    app.kubernetes.io/instance: "shoal-system"
    app.kubernetes.io/part-of: shoal
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
spec:
  policyName: shoal-deleted-volume
  paramRef: {selector: {matchLabels: {app.kubernetes.io/managed-by: shoal}}, parameterNotFoundAction: Allow}
  validationActions: [Deny]
---
# Source: shoal/templates/admission.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: shoal-following-import
  labels:
    app.kubernetes.io/instance: "shoal-system"
    app.kubernetes.io/part-of: shoal
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
spec:
  policyName: shoal-following-import
  validationActions: [Deny]
---
# Source: shoal/templates/admission.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: shoal-source-namespace
  labels:
    app.kubernetes.io/instance: "shoal-system"
    app.kubernetes.io/part-of: shoal
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
spec:
  policyName: shoal-source-namespace
  validationActions: [Deny]
---
# Source: shoal/templates/admission.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: shoal-tenant-operations
  labels:
    app.kubernetes.io/instance: "shoal-system"
    app.kubernetes.io/part-of: shoal
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
spec:
  policyName: shoal-tenant-operations
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
  validationActions: [Deny]
---
# Source: shoal/templates/admission.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: shoal-no-downgrade
  labels:
    app.kubernetes.io/instance: "shoal-system"
    app.kubernetes.io/part-of: shoal
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
spec:
  policyName: shoal-no-downgrade
  validationActions: [Deny]
---
# Source: shoal/templates/admission.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: shoal-retention
  labels:
    app.kubernetes.io/instance: "shoal-system"
    app.kubernetes.io/part-of: shoal
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
spec:
  policyName: shoal-retention
  validationActions: [Deny]
