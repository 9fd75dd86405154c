# The kinds of ChartServices, and of controllers that others add, join the manager's rights through this.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: shoal-manager-kinds
  labels:
    {{- include "shoal.manager.labels" . | nindent 4 }}
  annotations:
    # Deleted along with a role that it gathers, it can be written back by Kubernetes without labels, and block the next install.
    helm.sh/resource-policy: keep
aggregationRule:
  clusterRoleSelectors:
    - matchLabels: {shoal.dev/aggregate-to-manager: "true"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: shoal-manager-kinds
  labels:
    {{- include "shoal.manager.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: shoal-manager-kinds}
subjects:
  - {kind: ServiceAccount, name: shoal-manager, namespace: {{ .Release.Namespace | quote }}}
  {{- if include "shoal.charts.enabled" . }}
  - {kind: ServiceAccount, name: shoal-charts, namespace: {{ .Release.Namespace | quote }}}
  {{- end }}
