{{- if include "shoal.charts.enabled" . }}
{{- $charts := .Values.charts | default dict }}
{{- $labels := merge (dict "app.kubernetes.io/name" "shoal-charts") (include "shoal.labels" . | fromYaml) }}
{{- $metadata := dict "name" "shoal-charts" "labels" $labels }}
{{- $namespaced := merge (dict "namespace" .Release.Namespace) $metadata }}
{{- /* Earlier releases gave the manager roles of this name. `kubectl apply` deletes nothing, so these must overwrite them. */}}
{{- $role := dict "name" "shoal-manager-charts" -}}
# Helm renders tenants' values and needs wide rights, so it runs apart from the process that fails databases over.
apiVersion: v1
kind: ServiceAccount
metadata: {{ toJson $namespaced }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{ merge (deepCopy $role) $metadata | toJson }}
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
    resourceNames: {{ concat (list "edit" "admin") ($charts.clusterRoles | default list) | toJson }}
    verbs: [bind]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{ merge (deepCopy $role) $metadata | toJson }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: shoal-manager-charts}
subjects:
  - {kind: ServiceAccount, name: shoal-charts, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{ merge (deepCopy $role) $namespaced | toJson }}
rules:
  # Packaged charts, and the credentials of registries.
  - {apiGroups: [""], resources: [configmaps, secrets], verbs: [get]}
  # Each chart acts as an account of this namespace that is bound in one tenant's.
  - {apiGroups: [""], resources: [serviceaccounts], verbs: [impersonate]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [shoal-manager-chart], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{ merge (deepCopy $role) $namespaced | toJson }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: shoal-manager-charts}
subjects:
  - {kind: ServiceAccount, name: shoal-charts, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{ toJson $namespaced }}
spec:
  replicas: {{ min 1 .Values.manager.replicas }}
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: shoal-charts}
  template:
    metadata:
      labels: {{ toJson $labels }}
    spec:
      serviceAccountName: shoal-charts
      terminationGracePeriodSeconds: 10
      {{- include "shoal.manager.pod" . | nindent 6 }}
      volumes:
        - {name: helm, emptyDir: {}}
      containers:
        - name: manager
          {{- include "shoal.container" . | nindent 10 }}
          {{- /* `helm upgrade --reuse-values` does not bring this chart's defaults. */}}
          resources: {{ $charts.resources | default (dict "limits" (dict "memory" "2Gi") "requests" (dict "cpu" "10m" "memory" "64Mi")) | toJson }}
          args:
            {{- include "shoal.args" . | nindent 12 }}
            - --controllers=chart
          {{- with .Values.manager.env }}
          env: {{ toJson . }}
          {{- end }}
          volumeMounts:
            - {name: helm, mountPath: /tmp}
          {{- include "shoal.manager.probes" . | nindent 10 }}
{{- end }}
