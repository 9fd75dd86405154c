{{/* Labels of everything in the chart. */}}
{{- define "shoal.labels" -}}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/part-of: shoal
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Selects the manager's pods. */}}
{{- define "shoal.manager.selector" -}}
app.kubernetes.io/name: shoal-manager
{{- end }}

{{/* Labels of the manager's objects. */}}
{{- define "shoal.manager.labels" -}}
{{ include "shoal.manager.selector" . }}
{{ include "shoal.labels" . }}
{{- end }}

{{/* Metadata of a Plan or Release, apart from its name. */}}
{{- define "shoal.catalog.metadata" -}}
labels:
  {{- include "shoal.labels" . | nindent 2 }}
annotations:
  helm.sh/resource-policy: keep
{{- end }}

{{/* Where a catalog Plan's databases are backed up. */}}
{{- define "shoal.catalog.store" -}}
{{- if not (or .Values.catalog.objectStore .Values.catalog.allowNoBackups) }}
{{- fail "choose where the catalog's databases are backed up. With --set catalog.objectStore=backups, new databases wait until you have published the ObjectStore of that name. With --set catalog.allowNoBackups=true, they run without backups while there is none" }}
{{- end -}}
objectStore: {{ .Values.catalog.objectStore | default "backups" | quote }}
objectStoreOptional: {{ .Values.catalog.allowNoBackups | default false }}
{{- with .Values.catalog.onExistingArchive }}
onExistingArchive: {{ quote . }}
{{- end }}
{{- end }}

{{/* Arguments of both the manager and the process on each node. */}}
{{- define "shoal.args" -}}
- {{ print "--log-level=" (.Values.manager.logLevel | default "info") | quote }}
{{- with .Values.manager.defaultAllow }}
- {{ print "--default-allow=" (join "," .) | quote }}
{{- end }}
{{- $clients := list }}
{{- range $index, $client := (.Values.monitoring).clients }}
{{- $service := dict "service" (print "shoal-metrics-client-" $index) }}
{{- $clients = append $clients (ternary $client (merge $service $client) (hasKey $client "cidr")) }}
{{- end }}
{{- with $clients }}
- {{ print "--metrics-clients=" (toJson .) | quote }}
{{- end }}
{{- end }}

{{/* What the manager's pods and those of the CRDs' Job share. */}}
{{- define "shoal.manager.pod" -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
{{- range $field := list "nodeSelector" "tolerations" "imagePullSecrets" }}
{{- with get $.Values.manager $field }}
{{ $field }}:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}

{{/* What their containers share. */}}
{{- define "shoal.manager.container" -}}
{{ include "shoal.container" . }}
{{- with .Values.manager.resources }}
resources:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* The same without resources, for the container that runs charts. */}}
{{- define "shoal.container" -}}
image: {{ .Values.manager.image | default (print "shoal-manager:" .Chart.AppVersion) | quote }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* The port and the probes of a container that runs controllers. */}}
{{- define "shoal.manager.probes" -}}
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
{{- end }}

{{/* Not empty if this release runs the chart controller. */}}
{{- define "shoal.charts.enabled" -}}
{{- $chosen := .Values.manager.controllers | default (list "chart") | join "," | lower | nospace | splitList "," }}
{{- if and (ne (toString (.Values.charts).enabled) "false") (has "chart" $chosen) }}true{{ end }}
{{- end }}
