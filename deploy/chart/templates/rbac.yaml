apiVersion: v1
kind: ServiceAccount
metadata:
  name: podberth
  {{- include "podberth.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: podberth
  labels:
    {{- include "podberth.labels" . | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [nodes, limitranges, resourcequotas], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create, get, list, watch, update]}
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list, watch]}
  - {apiGroups: [autoscaling.k8s.io], resources: [verticalpodautoscalers], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [deployments, statefulsets], verbs: [list, watch]}
  - {apiGroups: [batch], resources: [jobs], verbs: [list]}
  - {apiGroups: [""], resources: [pods/resize], verbs: [patch]}
  - {apiGroups: [metrics.k8s.io], resources: [pods], verbs: [list]}
  - {apiGroups: [podberth.io], resources: [sizerecords], verbs: [get, list, watch, create, update, delete]}
  {{- if include "podberth.evicts" . }}
  # The policy podberth-dry-runs, below, holds the creation of pods to dry runs.
  - {apiGroups: [""], resources: [pods, pods/eviction], verbs: [create]}
  - {apiGroups: [apps], resources: [deployments, replicasets, statefulsets], verbs: [get, list]}
  - {apiGroups: [batch], resources: [jobs], verbs: [get, list]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [podberth-eviction], verbs: [get, delete]}
  {{- end }}
  - {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes], verbs: [list, watch]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [list, watch]}
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses], verbs: [list, watch]}
  - {apiGroups: [karpenter.sh], resources: [nodepools, nodeoverlays], verbs: [list, watch]}
  - {apiGroups: [karpenter.k8s.aws], resources: [ec2nodeclasses], verbs: [list, watch]}
  - {apiGroups: [karpenter.azure.com], resources: [aksnodeclasses], verbs: [list, watch]}
  - {apiGroups: [cluster.x-k8s.io], resources: [machinedeployments, machinesets, machinepools], verbs: [list, watch]}
  - {apiGroups: [machine.openshift.io], resources: [machinesets], verbs: [list, watch]}
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources:
      - awsmachinetemplates
      - azuremachinetemplates
      - gcpmachinetemplates
      - openstackmachinetemplates
      - vspheremachinetemplates
      - dockermachinetemplates
    verbs: [list, watch]
  - {apiGroups: [apps], resources: [daemonsets], verbs: [list, watch]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list, watch]}
  - {apiGroups: [podberth.io], resources: [clusterpodpolicies, podpolicies, nodeshapes], verbs: [list, watch]}
  - {apiGroups: [podberth.io], resources: [clusterpodpolicies/status, podpolicies/status], verbs: [patch]}
  {{- if (.Values.audit).enabled }}
  - {apiGroups: [apps], resources: [deployments, replicasets, statefulsets], verbs: [list]}
  - {apiGroups: [batch], resources: [jobs, cronjobs], verbs: [list]}
  {{- end }}
  {{- if .Values.recordShapes.enabled }}
  - {apiGroups: [podberth.io], resources: [nodeshapes], verbs: [create, update, delete]}
  {{- end }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [podberth-guard]
    verbs: [get, list, watch, patch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [podberth]
    verbs: [get, list, watch{{ if not .Values.certManager.enabled }}, patch{{ end }}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: podberth
  labels:
    {{- include "podberth.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: podberth}
subjects:
  - {kind: ServiceAccount, name: podberth, namespace: {{ .Release.Namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: podberth-edit
  labels:
    {{- include "podberth.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [podberth.io]
    resources: [podpolicies]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - {apiGroups: [podberth.io], resources: [sizerecords], verbs: [get, list, watch, delete, deletecollection]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: podberth-view
  labels:
    {{- include "podberth.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - {apiGroups: [podberth.io], resources: [podpolicies, sizerecords], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: podberth-leader
  {{- include "podberth.metadata" . | nindent 2 }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  # OpenShift lets only those who may delete an object set its owner.
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [podberth], verbs: [get, update, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: podberth-leader
  {{- include "podberth.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: podberth-leader}
subjects:
  - {kind: ServiceAccount, name: podberth, namespace: {{ .Release.Namespace }}}
{{- if include "podberth.evicts" . }}
---
# RBAC cannot grant a dry run alone, and a right to create pods would be a right to all of the cluster.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: podberth-dry-runs
  labels:
    {{- include "podberth.labels" . | nindent 4 }}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  validations:
    - expression: "request.userInfo.username != 'system:serviceaccount:{{ .Release.Namespace }}:podberth' || request.?dryRun.orValue(false)"
      message: podberth may create a pod only as a dry run
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: podberth-dry-runs
  labels:
    {{- include "podberth.labels" . | nindent 4 }}
spec:
  policyName: podberth-dry-runs
  validationActions: [Deny]
{{- end }}
