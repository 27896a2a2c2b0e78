# Every field of podberth.io/v1, as a user writes it.
apiVersion: podberth.io/v1
kind: ClusterPodPolicy
metadata: {name: customers}
spec:
  namespaceSelector:
    matchExpressions: [{key: customer, operator: Exists}]
  priority: 1
  mode: Enforce
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
    - {key: maintenance, value: planned, tolerationSeconds: 60}
  dedicated:
    - {key: customer, valueFromNamespaceLabel: customer}
  nodeSelector: {kubernetes.io/os: linux}
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms: [{matchExpressions: [{key: retired, operator: DoesNotExist}]}]
    preferredDuringSchedulingIgnoredDuringExecution:
      - {weight: 5, preference: {matchExpressions: [{key: disk, operator: In, values: [ssd]}]}}
  onConflict: Replace
  imagePullSecrets: [{name: registry}]
  reservedTaints: [customer]
  allowedTolerations: [{key: customer, value: shared}]
  resources:
    - {containers: [sidecar], defaultRequests: {memory: 64Mi}, defaultLimits: {memory: 128Mi}}
    - {containers: [hub], requests: {cpu: 400m}, limits: {cpu: 1}}
    - {containers: [notebook], nodeShare: 1/4}
  fit: {memory: Clamp, cpu: Deny, headroom: {memory: 2%, cpu: 50m}, maxShrinkPercent: 50}
---
apiVersion: podberth.io/v1
kind: PodPolicy
metadata: {name: builds, namespace: ci}
spec:
  podSelector:
    matchLabels: {role: build}
  dedicated:
    - {key: dedicated, value: ci, effect: NoSchedule, nodeLabel: {key: agentpool, value: runners}}
  warmSlot: {key: warm, value: builds, scope: Namespace}
  fit: {memory: Clamp}
---
apiVersion: podberth.io/v1
kind: NodeShape
metadata: {name: runners}
spec:
  labels: {agentpool: runners}
  taints: [{key: dedicated, value: ci, effect: NoSchedule}]
  machine: {provider: aks, memory: 16Gi, cpu: 2, maxPods: 50, capacity: 16375056Ki}
---
apiVersion: podberth.io/v1
kind: NodeShape
metadata: {name: warm}
spec:
  labels: {agentpool: warm, warm: builds}
  allocatable: {memory: 4Gi, cpu: 2}
