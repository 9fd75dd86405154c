apiVersion: v1
kind: ServiceAccount
metadata:
  name: shoal-manager
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "shoal.manager.labels" . | nindent 4 }}
  {{- with .Values.manager.serviceAccountAnnotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: shoal-manager
  labels:
    {{- include "shoal.manager.labels" . | nindent 4 }}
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
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: shoal-manager
  labels:
    {{- include "shoal.manager.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: shoal-manager}
subjects:
  - {kind: ServiceAccount, name: shoal-manager, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: shoal-manager-election
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "shoal.manager.labels" . | nindent 4 }}
rules:
  # No resourceNames, since the Lease's name follows the chosen controllers.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: shoal-manager-election
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "shoal.manager.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: shoal-manager-election}
subjects:
  - {kind: ServiceAccount, name: shoal-manager, namespace: {{ .Release.Namespace | quote }}}
