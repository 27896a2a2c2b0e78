{{- if .Values.certManager.enabled -}}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: podberth-self-signed
  {{- include "podberth.metadata" . | nindent 2 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: podberth-ca
  {{- include "podberth.metadata" . | nindent 2 }}
spec:
  isCA: true
  commonName: podberth-ca
  secretName: podberth-cert-manager-ca
  duration: 43800h
  # A renewed CA with the same key still vouches for the certificate in use.
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: podberth-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: podberth-ca
  {{- include "podberth.metadata" . | nindent 2 }}
spec:
  ca: {secretName: podberth-cert-manager-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: podberth
  {{- include "podberth.metadata" . | nindent 2 }}
spec:
  secretName: podberth-cert-manager
  dnsNames: [podberth.{{ .Release.Namespace }}.svc]
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  issuerRef: {kind: Issuer, name: podberth-ca}
{{- else -}}
# podberth fills this. It is here so that an uninstall removes it.
apiVersion: v1
kind: Secret
metadata:
  name: podberth-tls
  {{- include "podberth.metadata" . | nindent 2 }}
type: Opaque
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: podberth
  {{- include "podberth.metadata" . | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [podberth-tls]
    verbs: [get, list, watch, create, update, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: podberth
  {{- include "podberth.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: podberth}
subjects:
  - {kind: ServiceAccount, name: podberth, namespace: {{ .Release.Namespace }}}
{{- end }}
