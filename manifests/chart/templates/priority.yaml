# When the API server is overloaded, an election's requests queue behind no others.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: shoal-failover
  labels:
    {{- include "shoal.labels" . | nindent 4 }}
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 20
    lendablePercent: 0
    # An API server that is this far behind lacks processors, and to admit more would only slow each request.
    borrowingLimitPercent: 0
    limitResponse:
      type: Queue
      queuing: {queues: 64, handSize: 6, queueLengthLimit: 100}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: shoal-failover
  labels:
    {{- include "shoal.labels" . | nindent 4 }}
spec:
  priorityLevelConfiguration: {name: shoal-failover}
  matchingPrecedence: 1000
  # Each database's agents have an account of their own, so one database cannot crowd out another.
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - {kind: Group, group: {name: "system:serviceaccounts"}}
      resourceRules:
        - {apiGroups: [shoal.dev], resources: [leaderships], verbs: [get, update], namespaces: ["*"]}
        - {apiGroups: [shoal.dev], resources: [members/status], verbs: [patch], namespaces: ["*"]}
---
# The manager's part in an election waits behind no agents. A lost node sets hundreds of them writing, and with one account it
# would get the share of one database.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: shoal-election
  labels:
    {{- include "shoal.labels" . | nindent 4 }}
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 10
    lendablePercent: 0
    limitResponse:
      type: Queue
      queuing: {queues: 1, handSize: 1, queueLengthLimit: 600}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: shoal-election
  labels:
    {{- include "shoal.labels" . | nindent 4 }}
spec:
  priorityLevelConfiguration: {name: shoal-election}
  matchingPrecedence: 999
  rules:
    - subjects:
        - {kind: ServiceAccount, serviceAccount: {name: shoal-manager, namespace: {{ .Release.Namespace | quote }}}}
      resourceRules:
        - {apiGroups: [shoal.dev], resources: [leaderships], verbs: [update], namespaces: ["*"]}
        - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [create, update], namespaces: ["*"]}
---
# The manager's own news of a Member is no part of an election, and there can be much of it.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: shoal-routine
  labels:
    {{- include "shoal.labels" . | nindent 4 }}
spec:
  priorityLevelConfiguration: {name: workload-low}
  matchingPrecedence: 999
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - {kind: ServiceAccount, serviceAccount: {name: shoal-manager, namespace: {{ .Release.Namespace | quote }}}}
      resourceRules:
        - {apiGroups: [shoal.dev], resources: [members/status], verbs: [patch], namespaces: ["*"]}
---
# Nor may that news cost the manager its Lease.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: shoal-lease
  labels:
    {{- include "shoal.labels" . | nindent 4 }}
spec:
  priorityLevelConfiguration: {name: leader-election}
  matchingPrecedence: 999
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - {kind: ServiceAccount, serviceAccount: {name: shoal-manager, namespace: {{ .Release.Namespace | quote }}}}
        - {kind: ServiceAccount, serviceAccount: {name: shoal-charts, namespace: {{ .Release.Namespace | quote }}}}
      resourceRules:
        - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update], namespaces: [{{ .Release.Namespace | quote }}]}
