{{- $rule := "{apiGroups: [shoal.dev], apiVersions: [v1alpha1], resources: [databases], operations: %s}" }}
{{- $isManager := "request.userInfo.username.matches('^system:serviceaccount:[^:]+:shoal-manager$')" }}
{{- $protected := "%[1]s.spec.?deletionProtection.orValue(%[1]s.?status.?defaultDeletionProtection.orValue(false))" -}}
# Admission comes before a deletion of any kind begins, which a finalizer does not.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: shoal-deletion-protection
  labels:
    {{- include "shoal.labels" . | nindent 4 }}
spec:
  matchConstraints:
    resourceRules:
      - {{ printf $rule "[DELETE]" }}
  validations:
    - expression: has(oldObject.metadata.deletionTimestamp) || !{{ printf $protected "oldObject" }}
      messageExpression: >-
        'Database ' + oldObject.metadata.name + ' has deletionProtection; set spec.deletionProtection to false first'
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: shoal-deletion-protection
  labels:
    {{- include "shoal.labels" . | nindent 4 }}
spec:
  policyName: shoal-deletion-protection
  validationActions: [Deny]
---
# Deleting a namespace would take a protected Database's pods and volumes. Each Database in it is a parameter here.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: shoal-namespace-protection
  labels:
    {{- include "shoal.labels" . | nindent 4 }}
spec:
  paramKind: {apiVersion: shoal.dev/v1alpha1, kind: Database}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [namespaces], operations: [DELETE]}
  validations:
    - expression: has(params.metadata.deletionTimestamp) || !{{ printf $protected "params" }}
      messageExpression: >-
        'Database ' + params.metadata.name + ' in this namespace has deletionProtection; set its spec.deletionProtection to false first'
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: shoal-namespace-protection
  labels:
    {{- include "shoal.labels" . | nindent 4 }}
spec:
  policyName: shoal-namespace-protection
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
  validationActions: [Deny]
---
# The same for a protected Database's PVCs. The manager still removes those of the members that it has replaced.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: shoal-volume-protection
  labels:
    {{- include "shoal.labels" . | nindent 4 }}
spec:
  paramKind: {apiVersion: shoal.dev/v1alpha1, kind: Database}
  matchConstraints:
    objectSelector: {matchExpressions: [{key: shoal.dev/database, operator: Exists}]}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [persistentvolumeclaims], operations: [DELETE]}
  matchConditions:
    - {name: not-the-manager, expression: "!{{ $isManager }}"}
    # A drill's PVC has an owner, and holds nothing of value.
    - {name: holds-data, expression: "!has(oldObject.metadata.deletionTimestamp) && !has(oldObject.metadata.ownerReferences)"}
  validations:
    - expression: >-
        params.metadata.name != oldObject.metadata.labels['shoal.dev/database']
        || has(params.metadata.deletionTimestamp) || !{{ printf $protected "params" }}
      messageExpression: >-
        'PVC ' + oldObject.metadata.name + ' belongs to Database ' + params.metadata.name
        + ', which has deletionProtection; set its spec.deletionProtection to false first, or rebuild a replica with a resync Operation'
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: shoal-volume-protection
  labels:
    {{- include "shoal.labels" . | nindent 4 }}
spec:
  policyName: shoal-volume-protection
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
  validationActions: [Deny]
---
# A deleted PVC lasts only as long as its pod, so the leader's pod and its owners stay until the data is copied. Each of
# Shoal's PVCs in the namespace is a parameter here.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: shoal-deleted-volume
  labels:
    {{- include "shoal.labels" . | nindent 4 }}
spec:
  # Failover may need a pod deleted, so a policy that cannot be evaluated refuses nothing.
  failurePolicy: Ignore
  paramKind: {apiVersion: v1, kind: PersistentVolumeClaim}
  matchConstraints:
    objectSelector: {matchExpressions: [{key: shoal.dev/database, operator: Exists}]}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [DELETE]}
      - {apiGroups: [shoal.dev], apiVersions: [v1alpha1], resources: [formations, members], operations: [DELETE]}
  matchConditions:
    - {name: pvc-is-deleted, expression: "has(params.metadata.deletionTimestamp) && !has(oldObject.metadata.deletionTimestamp)"}
    - {name: not-forced, expression: "request.options.?gracePeriodSeconds.orValue(1) != 0"}
    # The garbage collector, which cleans up after a deleted Database, names each object's UID.
    - {name: not-garbage, expression: "!request.options.?preconditions.?uid.hasValue() || {{ $isManager }}"}
  variables:
    - {name: it, expression: dyn(oldObject)}
    - name: holdsTheData
      expression: >-
        request.resource.resource == 'formations'
        ? params.metadata.labels['shoal.dev/database'] == oldObject.metadata.name
        && variables.it.?status.?conditions.orValue([]).exists(one, one.reason == 'VolumeDeleted')
        : params.metadata.name == oldObject.metadata.name && (request.resource.resource == 'pods'
        ? oldObject.metadata.labels[?'shoal.dev/role'].orValue('') == 'leader'
        : !variables.it.spec.retiring && variables.it.?status.?agent.?activity.orValue('') == 'Leading')
  validations:
    - expression: "!variables.holdsTheData || has(namespaceObject.metadata.deletionTimestamp)"
      messageExpression: >-
        'PVC ' + params.metadata.name + ' was deleted, and its data would go with this ' + request.kind.kind
        + '; wait until Shoal has copied it to a new member, or give the data up with --force'
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: shoal-deleted-volume
  labels:
    {{- include "shoal.labels" . | nindent 4 }}
spec:
  policyName: shoal-deleted-volume
  paramRef: {selector: {matchLabels: {app.kubernetes.io/managed-by: shoal}}, parameterNotFoundAction: Allow}
  validationActions: [Deny]
---
# Foreground deletion of a Database, which is Argo CD's default, would end the pods before the leader has removed its
# import's slot. The garbage collector tries again, and succeeds once the Database has taken the import out of the Formation.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: shoal-following-import
  labels:
    {{- include "shoal.labels" . | nindent 4 }}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [shoal.dev], apiVersions: [v1alpha1], resources: [formations], operations: [DELETE]}
  matchConditions:
    - {name: in-the-foreground, expression: "request.options.?propagationPolicy.orValue('') == 'Foreground'"}
  validations:
    - expression: >-
        has(oldObject.metadata.deletionTimestamp) || !oldObject.spec.established
        || !dyn(oldObject.spec).?setup.orValue({})[?'import'].?follow.orValue(false)
      message: its import has a replication slot at the source, which deleting the Database removes first
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: shoal-following-import
  labels:
    {{- include "shoal.labels" . | nindent 4 }}
spec:
  policyName: shoal-following-import
  validationActions: [Deny]
---
# A rule of the CRD's own cannot see the object's namespace.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: shoal-source-namespace
  labels:
    {{- include "shoal.labels" . | nindent 4 }}
spec:
  matchConstraints:
    resourceRules:
      - {{ printf $rule "[CREATE, UPDATE]" }}
  matchConditions:
    - {name: source-is-new, expression: "has(object.spec.source) && (oldObject == null || !has(oldObject.spec.source))"}
  validations:
    {{- range list "backupRef" "databaseRef" "archive" }}
    - expression: object.spec.source.?{{ . }}.?namespace.orValue(request.namespace) == request.namespace
      message: spec.source.{{ . }} is in another namespace; a database is restored only within its own
    {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: shoal-source-namespace
  labels:
    {{- include "shoal.labels" . | nindent 4 }}
spec:
  policyName: shoal-source-namespace
  validationActions: [Deny]
---
# Only admission knows who asks. Each Formation of the namespace is a parameter here.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: shoal-tenant-operations
  labels:
    {{- include "shoal.labels" . | nindent 4 }}
spec:
  paramKind: {apiVersion: shoal.dev/v1alpha1, kind: Formation}
  matchConstraints:
    resourceRules:
      - {apiGroups: [shoal.dev], apiVersions: [v1alpha1], resources: [operations], operations: [CREATE, UPDATE]}
  matchConditions:
    - {name: spec-is-new, expression: "oldObject == null || object.spec != oldObject.spec"}
  validations:
    - expression: >-
        params.metadata.name != object.spec.databaseRef.name || !has(params.spec.tenantOperations)
        || params.spec.tenantOperations.exists(job, job.lowerAscii() in dyn(object).spec)
        || authorizer.group('shoal.dev').resource('operations').namespace(request.namespace).check('override').allowed()
      messageExpression: >-
        'plan ' + params.spec.plan + ' leaves this job to SREs; tenants may ask for [' + params.spec.tenantOperations.join(', ').lowerAscii() + ']'
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: shoal-tenant-operations
  labels:
    {{- include "shoal.labels" . | nindent 4 }}
spec:
  policyName: shoal-tenant-operations
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
  validationActions: [Deny]
---
# A Database that is wrong already can still be edited, and deleted.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: shoal-no-downgrade
  labels:
    {{- include "shoal.labels" . | nindent 4 }}
spec:
  matchConstraints:
    resourceRules:
      - {{ printf $rule "[UPDATE]" }}
  matchConditions:
    - {name: it-runs, expression: "has(object.spec.version) && oldObject.?status.version.hasValue()"}
  variables:
    - {name: runs, expression: "string(oldObject.status.version).split('.')[0]"}
  validations:
    - expression: >-
        int(string(object.spec.version).split('.')[0]) >= int(variables.runs)
        || has(oldObject.spec.version) && string(oldObject.spec.version) == string(object.spec.version)
      messageExpression: >-
        'it runs version ' + variables.runs + ', and there is no downgrade; restore a Backup from before the upgrade into another Database'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: shoal-no-downgrade
  labels:
    {{- include "shoal.labels" . | nindent 4 }}
spec:
  policyName: shoal-no-downgrade
  validationActions: [Deny]
---
# Someone who means months would otherwise lose their backups within minutes.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: shoal-retention
  labels:
    {{- include "shoal.labels" . | nindent 4 }}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [shoal.dev], apiVersions: [v1alpha1], resources: [databases, plans], operations: [CREATE, UPDATE]}
  variables:
    - name: shape
      expression: dyn(object.spec).?defaults.orValue(dyn(object.spec))
  validations:
    - expression: >-
        has(object.metadata.deletionTimestamp) ||
        !string(variables.shape.?backups.?retention.orValue('')).matches('^[0-9.]+ ?[mM] ?$')
      message: in backups.retention, m could mean months or minutes; write 30d for a month, or 30min
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: shoal-retention
  labels:
    {{- include "shoal.labels" . | nindent 4 }}
spec:
  policyName: shoal-retention
  validationActions: [Deny]
