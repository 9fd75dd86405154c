apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: shoal-manager
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "shoal.manager.labels" . | nindent 4 }}
spec:
  # Neither a lone replica nor a broken one blocks a drain.
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "shoal.manager.selector" . | nindent 6 }}
