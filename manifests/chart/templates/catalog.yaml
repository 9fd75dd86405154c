{{- if .Values.catalog.enabled }}
{{- /* A Database that names no version gets its engine's first. */}}
{{- $engines := list
  (dict "name" "postgres" "engine" "PostgreSQL" "image" "postgres" "versions" (list "17.10" "18.6" "16.14")
    "dev" true "memory" "512Mi" "storage" "2Gi" "members" 7)
  (dict "name" "valkey" "engine" "Valkey" "image" "valkey/valkey" "versions" (list "9.1.0")
    "dev" true "memory" "256Mi" "storage" "1Gi" "members" 7)
  (dict "name" "redis" "engine" "Redis" "image" "redis" "versions" (list "8.8.0")
    "dev" false "memory" "256Mi" "storage" "1Gi" "members" 7)
  (dict "name" "mongodb" "engine" "MongoDB" "image" "mongo" "versions" (list "8.0.23" "7.0.34")
    "dev" true "memory" "1Gi" "storage" "2Gi" "members" 5 "failureTimeout" "5s")
}}
{{- range $engine := $engines }}
{{- range .versions }}
---
apiVersion: shoal.dev/v1alpha1
kind: Release
metadata:
  name: {{ $engine.name }}-{{ . }}
  {{- include "shoal.catalog.metadata" $ | nindent 2 }}
spec:
  engine: {{ $engine.engine }}
  version: {{ quote . }}
  image: {{ $engine.image }}:{{ . }}
{{- end }}
{{- range $isDev := ternary (list true false) (list false) .dev }}
---
apiVersion: shoal.dev/v1alpha1
kind: Plan
metadata:
  name: {{ $engine.name }}-{{ ternary "dev" "ha" $isDev }}
  {{- include "shoal.catalog.metadata" $ | nindent 2 }}
spec:
  {{- if $isDev }}
  description: One {{ $engine.engine }} server with no replica, for development and tests
  {{- else }}
  description: Replicated {{ $engine.engine }} with automatic failover
  {{- end }}
  releases:
    {{- range $engine.versions }}
    - {{ $engine.name }}-{{ . }}
    {{- end }}
  {{- with $engine.failureTimeout }}
  failureTimeout: {{ . }}
  {{- end }}
  {{- include "shoal.catalog.store" $ | nindent 2 }}
  defaults:
    members: {{ ternary 1 3 $isDev }}
    resources:
      requests: {cpu: 100m, memory: {{ $engine.memory }}}
      limits: {memory: {{ $engine.memory }}}
    storage: {size: {{ $engine.storage }}, maxSize: {{ ternary "100Gi" "2Ti" $isDev }}}
  limits:
    {{- if $isDev }}
    members: {max: 1}
    memory: {max: 4Gi}
    storage: {max: 100Gi}
    {{- else }}
    members: {min: 1, max: {{ $engine.members }}}
    memory: {max: 64Gi}
    storage: {max: 2Ti}
    {{- end }}
{{- end }}
{{- end }}
{{- end }}
