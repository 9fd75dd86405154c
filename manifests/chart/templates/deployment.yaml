apiVersion: apps/v1
kind: Deployment
metadata:
  name: shoal-manager
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "shoal.manager.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.manager.replicas }}
  # An old pod makes room for each new one, so a rollout needs no spare capacity.
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  selector:
    matchLabels:
      {{- include "shoal.manager.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "shoal.manager.labels" . | nindent 8 }}
    spec:
      serviceAccountName: shoal-manager
      terminationGracePeriodSeconds: 10
      {{- include "shoal.manager.pod" . | nindent 6 }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
            - weight: 100
              podAffinityTerm:
                topologyKey: {{ . }}
                labelSelector:
                  matchLabels:
                    {{- include "shoal.manager.selector" $ | nindent 20 }}
            {{- end }}
      volumes:
        - {name: helm, emptyDir: {}}
      containers:
        - name: manager
          {{- include "shoal.manager.container" . | nindent 10 }}
          args:
            {{- include "shoal.args" . | nindent 12 }}
            {{- with .Values.manager.controllers }}
            - {{ print "--controllers=" (join "," .) | quote }}
            {{- end }}
            {{- if include "shoal.charts.enabled" . }}
            - --without=chart
            {{- end }}
            {{- if not (kindIs "invalid" .Values.manager.drillsAtOnce) }}
            - {{ print "--drills-at-once=" (int .Values.manager.drillsAtOnce) | quote }}
            {{- end }}
          env:
            {{- /* Not arguments, so that Kustomize's `images` reaches them. */}}
            - name: SHOAL_AGENT_IMAGE
              value: {{ .Values.agent.image | default (print "shoal-agent:" .Chart.AppVersion) | quote }}
            - name: SHOAL_POOLER_IMAGE
              value: {{ (.Values.pooler).image | default (print "shoal-pooler:" .Chart.AppVersion) | quote }}
            {{- range .Values.manager.env }}
            {{- if not (has .name (list "SHOAL_AGENT_IMAGE" "SHOAL_POOLER_IMAGE")) }}
            - {{ toJson . }}
            {{- end }}
            {{- end }}
          volumeMounts:
            - {name: helm, mountPath: /tmp}
          {{- include "shoal.manager.probes" . | nindent 10 }}
