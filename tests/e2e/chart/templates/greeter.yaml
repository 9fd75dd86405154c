{{- define "pod" -}}
terminationGracePeriodSeconds: 0
automountServiceAccountToken: false
securityContext: {runAsNonRoot: true, runAsUser: 999, seccompProfile: {type: RuntimeDefault}}
containers:
  - name: engine
    image: postgres:17.10
    securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
    resources: {requests: {cpu: 0.01}}
    command: [sh, -c, {{ toJson . }}]
{{- end -}}
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}}
data:
  greeting: {{ required "say something" .Values.greeting | quote }}
  edition: {{ quote .Values.edition }}
  secret: {{ quote .Values.database.secret }}
  {{- with .Values.bytes }}
  bytes: "{{ . }}"
  {{- end }}
  {{- with .Values.banner }}
  banner: {{ tpl . $ | quote }}
  {{- end }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: {{ .Release.Name }}}
spec:
  replicas: 1
  serviceName: {{ .Release.Name }}
  selector: {matchLabels: {greeter: {{ .Release.Name }}}}
  template:
    metadata: {labels: {greeter: {{ .Release.Name }}}}
    spec:
      {{- include "pod" "sleep 3600" | nindent 6 }}
      {{- if not .Values.healthy }}
      readinessGates: [{conditionType: example.com/never}]
      {{- end }}
{{- with .Values.hook }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $.Release.Name }}-hook
  annotations: {helm.sh/hook: "pre-install,pre-upgrade"}
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      {{- include "pod" . | nindent 6 }}
{{- end }}
{{- range .Values.extra }}
---
{{ toYaml . }}
{{- end }}
