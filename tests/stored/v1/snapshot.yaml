apiVersion: v1
kind: List
podberthSnapshot:
  version: 1
items:
- apiVersion: v1
  kind: Namespace
  metadata:
    labels:
      customer: acme
      kubernetes.io/metadata.name: acme
    name: acme
- apiVersion: v1
  kind: Namespace
  metadata:
    labels:
      kubernetes.io/metadata.name: ci
    name: ci
- apiVersion: v1
  kind: Namespace
  metadata:
    labels:
      kubernetes.io/metadata.name: default
    name: default
- apiVersion: v1
  kind: Namespace
  metadata:
    labels:
      kubernetes.io/metadata.name: kube-node-lease
    name: kube-node-lease
- apiVersion: v1
  kind: Namespace
  metadata:
    labels:
      kubernetes.io/metadata.name: kube-public
    name: kube-public
- apiVersion: v1
  kind: Namespace
  metadata:
    labels:
      kubernetes.io/metadata.name: kube-system
    name: kube-system
- apiVersion: v1
  kind: Node
  metadata:
    labels:
      agentpool: system
    name: s
  spec: {}
  status:
    allocatable:
      cpu: 1900m
      memory: 3Gi
      pods: "110"
    capacity:
      cpu: "2"
      memory: 4Gi
      pods: "110"
- apiVersion: apps/v1
  kind: DaemonSet
  metadata:
    name: logs
    namespace: kube-system
  spec:
    template:
      metadata:
        labels:
          app: logs
      spec:
        containers:
        - name: logs
          resources:
            requests:
              cpu: 100m
              memory: 300Mi
        tolerations:
        - operator: Exists
  status:
    desiredNumberScheduled: 1
    numberReady: 0
- apiVersion: v1
  kind: Pod
  metadata:
    labels:
      app: logs
      controller-revision-hash: 65ddd45cc8
      pod-template-generation: "1"
    name: logs-m6fqv
    namespace: kube-system
    ownerReferences:
    - apiVersion: apps/v1
      controller: true
      kind: DaemonSet
      name: logs
  spec:
    affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
          - matchFields:
            - key: metadata.name
              operator: In
              values:
              - s
    containers:
    - name: logs
      resources:
        requests:
          cpu: 100m
          memory: 300Mi
    nodeName: s
    tolerations:
    - operator: Exists
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
    - effect: NoSchedule
      key: node.kubernetes.io/disk-pressure
      operator: Exists
    - effect: NoSchedule
      key: node.kubernetes.io/memory-pressure
      operator: Exists
    - effect: NoSchedule
      key: node.kubernetes.io/pid-pressure
      operator: Exists
    - effect: NoSchedule
      key: node.kubernetes.io/unschedulable
      operator: Exists
  status:
    phase: Pending
- apiVersion: podberth.io/v1
  kind: ClusterPodPolicy
  metadata:
    name: customers
  spec:
    allowedTolerations:
    - key: customer
      value: shared
    dedicated:
    - key: customer
      valueFromNamespaceLabel: customer
    fit:
      cpu: Deny
      headroom:
        cpu: 50m
        memory: 2%
      maxShrinkPercent: 50
      memory: Clamp
    imagePullSecrets:
    - name: registry
    mode: Enforce
    namespaceSelector:
      matchExpressions:
      - key: customer
        operator: Exists
    nodeAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
      - preference:
          matchExpressions:
          - key: disk
            operator: In
            values:
            - ssd
        weight: 5
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
        - matchExpressions:
          - key: retired
            operator: DoesNotExist
    nodeSelector:
      kubernetes.io/os: linux
    onConflict: Replace
    priority: 1
    reservedTaints:
    - customer
    resources:
    - containers:
      - sidecar
      defaultLimits:
        memory: 128Mi
      defaultRequests:
        memory: 64Mi
    - containers:
      - hub
      limits:
        cpu: 1
      requests:
        cpu: 400m
    - containers:
      - notebook
      nodeShare: 1/4
    tolerations:
    - effect: NoSchedule
      key: nvidia.com/gpu
      operator: Exists
    - key: maintenance
      tolerationSeconds: 60
      value: planned
- apiVersion: podberth.io/v1
  kind: PodPolicy
  metadata:
    name: builds
    namespace: ci
  spec:
    dedicated:
    - effect: NoSchedule
      key: dedicated
      nodeLabel:
        key: agentpool
        value: runners
      value: ci
    fit:
      memory: Clamp
    podSelector:
      matchLabels:
        role: build
    warmSlot:
      key: warm
      scope: Namespace
      value: builds
- apiVersion: podberth.io/v1
  kind: NodeShape
  metadata:
    labels:
      podberth.io/recorded: "true"
    name: recorded-acme-aa079f
  spec:
    allocatable:
      cpu: 1900m
      memory: 12881168Ki
      pods: "110"
    labels:
      agentpool: acme
      customer: acme
      kubernetes.io/os: linux
    record:
      daemonSets:
      - name: logs
        namespace: kube-system
        requests:
          cpu: 100m
          memory: 300Mi
      emptySince: "2026-12-25T23:15:01Z"
      staticPods:
        cpu: "0"
        memory: "0"
    taints:
    - effect: NoExecute
      key: customer
      value: acme
- apiVersion: podberth.io/v1
  kind: NodeShape
  metadata:
    labels:
      podberth.io/recorded: "true"
    name: recorded-system-2e609c
  spec:
    allocatable:
      cpu: 1900m
      memory: 3Gi
      pods: "110"
    labels:
      agentpool: system
    record:
      daemonSets:
      - name: logs
        namespace: kube-system
        requests:
          cpu: 100m
          memory: 300Mi
      staticPods:
        cpu: "0"
        memory: "0"
    taints: []
- apiVersion: podberth.io/v1
  kind: NodeShape
  metadata:
    name: runners
  spec:
    labels:
      agentpool: runners
    machine:
      capacity: 16375056Ki
      cpu: 2
      maxPods: 50
      memory: 16Gi
      provider: aks
    taints:
    - effect: NoSchedule
      key: dedicated
      value: ci
- apiVersion: podberth.io/v1
  kind: NodeShape
  metadata:
    name: warm
  spec:
    allocatable:
      cpu: 2
      memory: 4Gi
    labels:
      agentpool: warm
      warm: builds
