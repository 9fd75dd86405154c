{{- $firewall := (.Values.nodeFirewall).enabled }}
{{- $cgroup := (.Values.nodeCgroup).enabled }}
{{- /* node-reset is on by default, so it must not fail an install in a namespace that refuses its pods. */}}
{{- $level := dig "metadata" "labels" "pod-security.kubernetes.io/enforce" "" (lookup "v1" "Namespace" "" .Release.Namespace) }}
{{- $reset := and (.Values.nodeReset).enabled (not (has $level (list "baseline" "restricted"))) }}
{{- $controllers := list }}
{{- range $name, $isEnabled := dict "node-firewall" $firewall "node-cgroup" $cgroup "node-reset" $reset }}
{{- if $isEnabled }}
{{- $controllers = append $controllers $name }}
{{- end }}
{{- end }}
{{- if $controllers }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: shoal-node
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "shoal.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: shoal-node
  labels:
    {{- include "shoal.labels" . | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  {{- if $reset }}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
  {{- end }}
  {{- if or $firewall $cgroup }}
  - {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
  - {apiGroups: [shoal.dev], resources: [firewalls, members], verbs: [list, watch]}
  {{- end }}
  # As it stops, it asks whether it is being uninstalled.
  - {apiGroups: [apps], resources: [daemonsets], resourceNames: [shoal-node], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: shoal-node
  labels:
    {{- include "shoal.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: shoal-node}
subjects:
  - {kind: ServiceAccount, name: shoal-node, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: shoal-node
  namespace: {{ .Release.Namespace | quote }}
  labels:
    app.kubernetes.io/name: shoal-node
    {{- include "shoal.labels" . | nindent 4 }}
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
        {{- include "shoal.labels" . | nindent 8 }}
    spec:
      serviceAccountName: shoal-node
      enableServiceLinks: false
      hostNetwork: true
      {{- if $cgroup }}
      # A member's processes show which disk its volume is on.
      hostPID: true
      volumes:
        - {name: cgroups, hostPath: {path: /sys/fs/cgroup, type: Directory}}
      {{- end }}
      {{- if or $firewall $cgroup }}
      # node-reset alone goes without, since a default install should preempt no pod.
      priorityClassName: system-node-critical
      {{- end }}
      terminationGracePeriodSeconds: 10
      nodeSelector: {kubernetes.io/os: linux}
      tolerations: [{operator: Exists}]
      {{- with .Values.manager.imagePullSecrets }}
      imagePullSecrets:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: node
          image: {{ (.Values.nodeFirewall).image | default (print "shoal-node:" .Chart.AppVersion) | quote }}
          args:
            {{- include "shoal.args" . | nindent 12 }}
            - --node-controllers={{ join "," $controllers }}
          {{- if $cgroup }}
          volumeMounts:
            - {name: cgroups, mountPath: /host/cgroup}
          {{- end }}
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
            capabilities: {drop: [ALL], add: [NET_ADMIN{{ if $reset }}, NET_RAW{{ end }}]}
{{- end }}
