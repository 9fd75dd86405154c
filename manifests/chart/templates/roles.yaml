{{- $read := "[get, list, watch]" }}
{{- $write := "[create, update, patch, delete, deletecollection]" }}
{{- $asked := "backups, databases, databases/scale, operations, users" }}
{{- $made := "certificates, firewalls, formations, leaderships, members, poolers" }}
{{- $fleet := "buckets, chartservices, migrations, objectstores, plans, releases, rollouts" -}}
# Roles for people. None of them writes what controllers make, or any status.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: shoal-view
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
    {{- include "shoal.labels" . | nindent 4 }}
rules:
  - {apiGroups: [shoal.dev], resources: [{{ $asked }}, {{ $made }}], verbs: {{ $read }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: shoal-tenant
  labels:
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    {{- include "shoal.labels" . | nindent 4 }}
rules:
  - {apiGroups: [shoal.dev], resources: [{{ $asked }}, {{ $made }}], verbs: {{ $read }}}
  - {apiGroups: [shoal.dev], resources: [{{ $asked }}], verbs: {{ $write }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: shoal-sre
  labels:
    {{- include "shoal.labels" . | nindent 4 }}
rules:
  - {apiGroups: [shoal.dev], resources: [{{ $asked }}, {{ $made }}, {{ $fleet }}], verbs: {{ $read }}}
  - {apiGroups: [shoal.dev], resources: [backups, migrations, operations, rollouts], verbs: {{ $write }}}
  - {apiGroups: [shoal.dev], resources: [operations], verbs: [override]}
  - {apiGroups: [shoal.dev], resources: [databases, databases/scale], verbs: [update, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: shoal-platform
  labels:
    {{- include "shoal.labels" . | nindent 4 }}
rules:
  - {apiGroups: [shoal.dev], resources: [{{ $asked }}, {{ $made }}, {{ $fleet }}], verbs: {{ $read }}}
  - {apiGroups: [shoal.dev], resources: [chartservices, objectstores, plans, releases], verbs: {{ $write }}}
  - {apiGroups: [shoal.dev], resources: [buckets], verbs: [delete]}
  # Archives belong to a namespace's UID.
  - {apiGroups: [""], resources: [namespaces], verbs: [get, list]}
---
# A RoleBinding cannot give a tenant anything cluster-wide.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: shoal-catalog
  labels:
    {{- include "shoal.labels" . | nindent 4 }}
rules:
  - {apiGroups: [shoal.dev], resources: [plans, releases], verbs: {{ $read }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: shoal-catalog
  labels:
    {{- include "shoal.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: shoal-catalog}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
