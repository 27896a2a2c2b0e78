{{- with .Values.clientCA }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: podberth-client-ca-{{ sha256sum . | trunc 8 }}
  {{- include "podberth.metadata" $ | nindent 2 }}
data:
  ca.crt: {{ toJson . }}
{{- end }}
{{- if (.Values.networkPolicy).enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: podberth
  {{- include "podberth.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "podberth.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- /* An empty list of peers would let everyone in. */}}
    {{- if not .Values.networkPolicy.apiServer }}
      {{- fail "networkPolicy.apiServer must list where the API server's calls come from" }}
    {{- end }}
    - ports: [{port: {{ .Values.port }}}]
      from: {{ toJson .Values.networkPolicy.apiServer }}
    {{- with .Values.networkPolicy.monitoring }}
    - ports: [{port: {{ $.Values.adminPort }}}]
      from: {{ toJson . }}
    {{- end }}
{{- end }}
{{- if (.Values.labelGuard).enabled }}
{{- $labels := concat (list "podberth.io/policy" "podberth.io/required") .Values.labelGuard.labels }}
{{- $annotations := list }}
{{- if .Values.legacyAnnotations }}
  {{- $prefix := "scheduler.alpha.kubernetes.io/" }}
  {{- $annotations = list (print $prefix "defaultTolerations") (print $prefix "tolerationsWhitelist") (print $prefix "node-selector") "openshift.io/node-selector" }}
{{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: podberth-labels
  labels:
    {{- include "podberth.labels" . | nindent 4 }}
spec:
  matchConstraints:
    resourceRules:
      # Labels can be written through either subresource too.
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [namespaces, namespaces/status, namespaces/finalize]
        operations: [CREATE, UPDATE]
  matchConditions:
    - name: not-in-a-named-group
      expression: {{ printf "!request.userInfo.?groups.orValue([]).exists(g, g in %s)" (toJson .Values.labelGuard.groups) | quote }}
  variables:
    {{- range list "labels" "annotations" }}
    - {name: new_{{ . }}, expression: "object.metadata.?{{ . }}.orValue({})"}
    - {name: old_{{ . }}, expression: "oldObject == null ? {} : oldObject.metadata.?{{ . }}.orValue({})"}
    {{- end }}
  validations:
    - expression: >-
        [variables.new_labels, variables.old_labels].all(labels, labels.all(key,
        !(key.contains('.podberth.io/') || key in {{ toJson $labels }}) ||
        variables.new_labels[?key] == variables.old_labels[?key]))
      message: {{ printf "only %s may change the labels that grant placement" (join ", " .Values.labelGuard.groups) | quote }}
    {{- with $annotations }}
    - expression: >-
        {{ toJson . }}.all(key, variables.new_annotations[?key] == variables.old_annotations[?key])
      message: {{ printf "only %s may change the annotations that grant placement" (join ", " $.Values.labelGuard.groups) | quote }}
    {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: podberth-labels
  labels:
    {{- include "podberth.labels" . | nindent 4 }}
spec:
  policyName: podberth-labels
  validationActions: [Deny]
{{- end }}
