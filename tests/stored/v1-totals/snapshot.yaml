apiVersion: v1
kind: List
podberthSnapshot:
  kinds:
  - AKSNodeClass
  - AWSMachineTemplate
  - AzureMachineTemplate
  - CSINode
  - ClusterPodPolicy
  - ClusterQueue
  - ConfigMap
  - CronJob
  - DaemonSet
  - Deployment
  - DeviceClass
  - DockerMachineTemplate
  - EC2NodeClass
  - Event
  - GCPMachineTemplate
  - HorizontalPodAutoscaler
  - Job
  - LimitRange
  - LocalQueue
  - MachineDeployment
  - MachinePool
  - MachineSet
  - Namespace
  - Node
  - NodeOverlay
  - NodePool
  - NodeShape
  - OpenStackMachineTemplate
  - PersistentVolume
  - PersistentVolumeClaim
  - Pod
  - PodPolicy
  - PriorityClass
  - ReplicaSet
  - ResourceFlavor
  - ResourceQuota
  - RuntimeClass
  - SizeRecord
  - StatefulSet
  - StorageClass
  - VSphereMachineTemplate
  - VerticalPodAutoscaler
  - Workload
  settings:
    instanceTypes: []
    legacyAnnotations: false
    openEndedPools: []
    ownNamespace: podberth
    poolLabels: []
    systemNamespaces: []
    transientTaints: []
  unreadableKinds: []
  version: 1
items:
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
  kind: Namespace
  metadata:
    labels:
      kubernetes.io/metadata.name: podberth
      pod-security.kubernetes.io/enforce: restricted
    name: podberth
- apiVersion: v1
  kind: Namespace
  metadata:
    labels:
      kubernetes.io/metadata.name: probe
      toleration.podberth.io/probe: x
    name: probe
- apiVersion: v1
  kind: Namespace
  metadata:
    labels:
      kubernetes.io/metadata.name: t
      podberth.io/sizing: full
    name: t
- apiVersion: v1
  kind: Node
  metadata:
    labels:
      kubernetes.io/hostname: a
    name: a
  spec: {}
  status:
    allocatable:
      cpu: "8"
      memory: 30Gi
      pods: "110"
    capacity:
      cpu: "8"
      memory: 30Gi
      pods: "110"
- apiVersion: v1
  kind: Pod
  metadata:
    generateName: podberth-5bd8894dbb-
    generation: 1
    labels:
      app.kubernetes.io/component: webhook
      app.kubernetes.io/instance: podberth
      app.kubernetes.io/managed-by: Helm
      app.kubernetes.io/name: podberth
      app.kubernetes.io/version: "0.4.0"
      helm.sh/chart: podberth-0.4.0
      pod-template-hash: 5bd8894dbb
    name: podberth-5bd8894dbb-crxnt
    namespace: podberth
    ownerReferences:
    - apiVersion: apps/v1
      controller: true
      kind: ReplicaSet
      name: podberth-5bd8894dbb
  spec:
    containers:
    - image: hashed-589fb03327f2b712
      livenessProbe: {}
      name: podberth
      ports:
      - containerPort: 8443
        protocol: TCP
      - containerPort: 8080
        protocol: TCP
      resources:
        limits:
          memory: 512Mi
        requests:
          cpu: 50m
          memory: 128Mi
      securityContext: {}
    nodeSelector:
      kubernetes.io/os: linux
      podberth: here
    preemptionPolicy: PreemptLowerPriority
    priority: 1000000000
    priorityClassName: podberth
    restartPolicy: Always
    schedulerName: default-scheduler
    tolerations:
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
      tolerationSeconds: 300
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
      tolerationSeconds: 300
    topologySpreadConstraints:
    - labelSelector:
        matchExpressions:
        - key: pod-template-hash
          operator: In
          values:
          - 5bd8894dbb
        matchLabels:
          app.kubernetes.io/name: podberth
      matchLabelKeys:
      - pod-template-hash
      maxSkew: 1
      topologyKey: kubernetes.io/hostname
      whenUnsatisfiable: ScheduleAnyway
    volumes:
    - name: kube-api-access-r2f8l
  status:
    conditions:
    - message: "0/1 nodes are available: 1 node(s) didn't match Pod's node affinity/selector. no new claims to deallocate, preemption: 0/1 nodes are available: 1 Preemption is not helpful for scheduling."
      reason: Unschedulable
      status: "False"
      type: PodScheduled
    phase: Pending
- apiVersion: v1
  kind: Pod
  metadata:
    generateName: podberth-5bd8894dbb-
    generation: 1
    labels:
      app.kubernetes.io/component: webhook
      app.kubernetes.io/instance: podberth
      app.kubernetes.io/managed-by: Helm
      app.kubernetes.io/name: podberth
      app.kubernetes.io/version: "0.4.0"
      helm.sh/chart: podberth-0.4.0
      pod-template-hash: 5bd8894dbb
    name: podberth-5bd8894dbb-tdwsb
    namespace: podberth
    ownerReferences:
    - apiVersion: apps/v1
      controller: true
      kind: ReplicaSet
      name: podberth-5bd8894dbb
  spec:
    containers:
    - image: hashed-589fb03327f2b712
      livenessProbe: {}
      name: podberth
      ports:
      - containerPort: 8443
        protocol: TCP
      - containerPort: 8080
        protocol: TCP
      resources:
        limits:
          memory: 512Mi
        requests:
          cpu: 50m
          memory: 128Mi
      securityContext: {}
    nodeSelector:
      kubernetes.io/os: linux
      podberth: here
    preemptionPolicy: PreemptLowerPriority
    priority: 1000000000
    priorityClassName: podberth
    restartPolicy: Always
    schedulerName: default-scheduler
    tolerations:
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
      tolerationSeconds: 300
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
      tolerationSeconds: 300
    topologySpreadConstraints:
    - labelSelector:
        matchExpressions:
        - key: pod-template-hash
          operator: In
          values:
          - 5bd8894dbb
        matchLabels:
          app.kubernetes.io/name: podberth
      matchLabelKeys:
      - pod-template-hash
      maxSkew: 1
      topologyKey: kubernetes.io/hostname
      whenUnsatisfiable: ScheduleAnyway
    volumes:
    - name: kube-api-access-zmggp
  status:
    conditions:
    - message: "0/1 nodes are available: 1 node(s) didn't match Pod's node affinity/selector. no new claims to deallocate, preemption: 0/1 nodes are available: 1 Preemption is not helpful for scheduling."
      reason: Unschedulable
      status: "False"
      type: PodScheduled
    phase: Pending
- apiVersion: v1
  kind: Pod
  metadata:
    generation: 1
    labels:
      hub.jupyter.org/username: ann
    name: s0
    namespace: t
  spec:
    containers:
    - image: hashed-a323e37411af2b30
      name: c0
      resources:
        requests:
          cpu: "1"
          memory: 4Gi
    nodeName: a
    preemptionPolicy: PreemptLowerPriority
    priority: 0
    restartPolicy: Always
    schedulerName: default-scheduler
    tolerations:
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
      tolerationSeconds: 300
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
      tolerationSeconds: 300
    volumes:
    - name: kube-api-access-d59vd
  status:
    conditions:
    - status: "True"
      type: PodScheduled
    phase: Succeeded
- apiVersion: v1
  kind: Pod
  metadata:
    generation: 1
    labels:
      hub.jupyter.org/username: ann
    name: s1
    namespace: t
  spec:
    containers:
    - image: hashed-a323e37411af2b30
      name: c0
      resources:
        requests:
          cpu: "1"
          memory: 4Gi
    nodeName: a
    preemptionPolicy: PreemptLowerPriority
    priority: 0
    restartPolicy: Always
    schedulerName: default-scheduler
    tolerations:
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
      tolerationSeconds: 300
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
      tolerationSeconds: 300
    volumes:
    - name: kube-api-access-qzs9h
  status:
    conditions:
    - status: "True"
      type: PodScheduled
    phase: Succeeded
- apiVersion: v1
  kind: Pod
  metadata:
    generation: 1
    labels:
      hub.jupyter.org/username: ann
    name: s2
    namespace: t
  spec:
    containers:
    - image: hashed-a323e37411af2b30
      name: c0
      resources:
        requests:
          cpu: "1"
          memory: 4Gi
    nodeName: a
    preemptionPolicy: PreemptLowerPriority
    priority: 0
    restartPolicy: Always
    schedulerName: default-scheduler
    tolerations:
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
      tolerationSeconds: 300
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
      tolerationSeconds: 300
    volumes:
    - name: kube-api-access-xfms4
  status:
    conditions:
    - status: "True"
      type: PodScheduled
    phase: Succeeded
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    generation: 1
    labels:
      app.kubernetes.io/component: webhook
      app.kubernetes.io/instance: podberth
      app.kubernetes.io/managed-by: Helm
      app.kubernetes.io/name: podberth
      app.kubernetes.io/version: "0.4.0"
      helm.sh/chart: podberth-0.4.0
    name: podberth
    namespace: podberth
  spec:
    replicas: 2
    strategy:
      rollingUpdate:
        maxSurge: 1
        maxUnavailable: 0
      type: RollingUpdate
    template:
      metadata:
        labels:
          app.kubernetes.io/component: webhook
          app.kubernetes.io/instance: podberth
          app.kubernetes.io/managed-by: Helm
          app.kubernetes.io/name: podberth
          app.kubernetes.io/version: "0.4.0"
          helm.sh/chart: podberth-0.4.0
      spec:
        containers:
        - image: hashed-589fb03327f2b712
          livenessProbe: {}
          name: podberth
          ports:
          - containerPort: 8443
            protocol: TCP
          - containerPort: 8080
            protocol: TCP
          resources:
            limits:
              memory: 512Mi
            requests:
              cpu: 50m
              memory: 128Mi
          securityContext: {}
        nodeSelector:
          kubernetes.io/os: linux
          podberth: here
        priorityClassName: podberth
        restartPolicy: Always
        schedulerName: default-scheduler
        topologySpreadConstraints:
        - labelSelector:
            matchLabels:
              app.kubernetes.io/name: podberth
          matchLabelKeys:
          - pod-template-hash
          maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
  status:
    conditions:
    - status: "False"
      type: Available
    - status: "True"
      type: Progressing
- apiVersion: apps/v1
  kind: ReplicaSet
  metadata:
    generation: 1
    labels:
      app.kubernetes.io/component: webhook
      app.kubernetes.io/instance: podberth
      app.kubernetes.io/managed-by: Helm
      app.kubernetes.io/name: podberth
      app.kubernetes.io/version: "0.4.0"
      helm.sh/chart: podberth-0.4.0
      pod-template-hash: 5bd8894dbb
    name: podberth-5bd8894dbb
    namespace: podberth
    ownerReferences:
    - apiVersion: apps/v1
      controller: true
      kind: Deployment
      name: podberth
  spec:
    replicas: 2
    template:
      metadata:
        labels:
          app.kubernetes.io/component: webhook
          app.kubernetes.io/instance: podberth
          app.kubernetes.io/managed-by: Helm
          app.kubernetes.io/name: podberth
          app.kubernetes.io/version: "0.4.0"
          helm.sh/chart: podberth-0.4.0
          pod-template-hash: 5bd8894dbb
      spec:
        containers:
        - image: hashed-589fb03327f2b712
          livenessProbe: {}
          name: podberth
          ports:
          - containerPort: 8443
            protocol: TCP
          - containerPort: 8080
            protocol: TCP
          resources:
            limits:
              memory: 512Mi
            requests:
              cpu: 50m
              memory: 128Mi
          securityContext: {}
        nodeSelector:
          kubernetes.io/os: linux
          podberth: here
        priorityClassName: podberth
        restartPolicy: Always
        schedulerName: default-scheduler
        topologySpreadConstraints:
        - labelSelector:
            matchLabels:
              app.kubernetes.io/name: podberth
          matchLabelKeys:
          - pod-template-hash
          maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
  status: {}
- apiVersion: podberth.io/v1
  kind: SizeRecord
  metadata:
    generation: 4
    name: ann-146dab39
    namespace: t
  spec:
    containers:
    - asked:
        request: 4Gi
      askedCpu: "1"
      cpu:
      - 400m
      - 400m
      - 400m
      name: c0
      peaks:
      - 1000Mi
      - 1000Mi
      - 1000Mi
      runningPeak: 1000Mi
      runningPeakSeen: "2026-12-31T10:59:29Z"
    group:
      labels:
        hub.jupyter.org/username: ann
  status:
    asked: 4Gi/none
    cpuUnderFull: 460m
    days:
    - date: "2026-12-31"
      pool: a
      totals:
        asked:
          cpu: 36000
          memory: 147456
        given:
          cpu: 36000
          memory: 147456
        podSeconds: 36
        runs: 3
        sampledSeconds: 29
        underAuto:
          cpu: 36000
          memory: 147456
        underFull:
          cpu: 36000
          memory: 147456
        underGrow:
          cpu: 36000
          memory: 147456
        used:
          cpu: 11600
          memory: 29000
    group: hub.jupyter.org/username=ann
    kills: 0
    lastSeen: "2026-12-31T10:59:29Z"
    next: 2279Mi/none
    note: ""
    peak: 1000Mi
    runs: 3
- apiVersion: podberth.io/v1
  kind: SizeRecord
  metadata:
    generation: 1
    name: gone-2cfc6cf4
    namespace: t
  spec:
    containers:
    - asked:
        limit: 100Mi
        request: 100Mi
      killedAt: 100Mi
      name: c0
    group:
      pod: gone
  status:
    asked: 100Mi
    awaitingRetry: 1
    days:
    - date: "2026-12-31"
      pool: a
      totals:
        kills: 1
    group: Pod/gone
    killIds:
    - 9d647457/6907951858814547
    killedPods:
    - asked:
        limit: 100Mi
        request: 100Mi
      at: "2026-12-31T10:59:38Z"
      container: c0
      evicted: false
      given:
        limit: 100Mi
        request: 100Mi
      next: 200Mi
      pod: gone
    kills: 1
    lastSeen: "2026-12-31T10:59:38Z"
    next: 200Mi
    note: ""
    peak: ""
    runs: 0
- apiVersion: podberth.io/v1
  kind: SizeRecord
  metadata:
    generation: 1
    name: hashed-a323e37411af2b30-fff7f3d7
    namespace: t
  spec:
    containers:
    - asked:
        limit: 100Mi
        request: 100Mi
      killedAt: 100Mi
      name: (any)
    group:
      image: hashed-a323e37411af2b30
  status:
    asked: 100Mi
    group: Image/hashed-a323e37411af2b30
    killIds:
    - 9d647457/6907951858814547
    kills: 1
    lastSeen: "2026-12-31T10:59:38Z"
    next: ""
    note: ""
    peak: ""
    runs: 0
- apiVersion: scheduling.k8s.io/v1
  kind: PriorityClass
  metadata:
    generation: 1
    labels:
      app.kubernetes.io/component: webhook
      app.kubernetes.io/instance: podberth
      app.kubernetes.io/managed-by: Helm
      app.kubernetes.io/name: podberth
      app.kubernetes.io/version: "0.4.0"
      helm.sh/chart: podberth-0.4.0
    name: podberth
  preemptionPolicy: PreemptLowerPriority
  value: 1000000000
- apiVersion: scheduling.k8s.io/v1
  kind: PriorityClass
  metadata:
    generation: 1
    name: system-cluster-critical
  preemptionPolicy: PreemptLowerPriority
  value: 2000000000
- apiVersion: scheduling.k8s.io/v1
  kind: PriorityClass
  metadata:
    generation: 1
    name: system-node-critical
  preemptionPolicy: PreemptLowerPriority
  value: 2000001000
