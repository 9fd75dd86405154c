{{- $monitoring := .Values.monitoring | default dict }}
{{- $labels := merge (include "shoal.labels" . | fromYaml) ($monitoring.labels | default dict) }}
{{- range $index, $client := $monitoring.clients }}
{{- if .namespace }}
# Agents and managers look this name up to tell whether a caller is one of these pods.
apiVersion: v1
kind: Service
metadata: {{ dict "name" (print "shoal-metrics-client-" $index) "namespace" .namespace "labels" (include "shoal.labels" $ | fromYaml) | toJson }}
spec:
  clusterIP: None
  ipFamilyPolicy: PreferDualStack
  publishNotReadyAddresses: true
  selector: {{ toJson .podLabels }}
---
{{- end }}
{{- end }}
{{- if $monitoring.enabled }}
{{- if not $monitoring.clients }}
{{- fail "monitoring.enabled needs monitoring.clients, or Prometheus may not read the metrics. For example: --set-json 'monitoring.clients=[{\"namespace\": \"monitoring\", \"podLabels\": {\"app.kubernetes.io/name\": \"prometheus\"}}]'" }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{ dict "name" "shoal-manager" "namespace" .Release.Namespace "labels" $labels | toJson }}
spec:
  selector:
    matchExpressions:
      - {key: app.kubernetes.io/name, operator: In, values: [shoal-manager, shoal-charts]}
  # Its `namespace` label is a database's.
  podMetricsEndpoints: [{port: http, honorLabels: true}]
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{ dict "name" "shoal-members" "namespace" .Release.Namespace "labels" $labels | toJson }}
spec:
  namespaceSelector: {any: true}
  selector:
    matchLabels: {app.kubernetes.io/managed-by: shoal}
    matchExpressions:
      - {key: shoal.dev/role, operator: In, values: [leader, replica]}
  # A tenant can make such a pod, and so must not be able to flood Prometheus or to speak for the manager.
  sampleLimit: 100
  labelLimit: 20
  labelValueLengthLimit: 400
  podMetricsEndpoints:
    - port: agent
      metricRelabelings: [{action: keep, sourceLabels: [__name__], regex: "shoal_(member|replica)_.*"}]
---
{{- $rules := .Files.Get "files/alerts.yaml" | fromYaml }}
{{- range (first $rules.groups).rules }}
{{- $_ := set .annotations "runbook_url" (printf "%s#%s" ($monitoring.runbooks | default "docs/runbooks.md") (lower .alert)) }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{ dict "name" "shoal" "namespace" .Release.Namespace "labels" $labels | toJson }}
spec:
  {{- toYaml $rules | nindent 2 }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{ dict "name" "shoal-dashboard" "namespace" .Release.Namespace "labels" (merge (dict "grafana_dashboard" "1") $labels) | toJson }}
data:
  shoal.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
