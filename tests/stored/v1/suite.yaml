# snapshot.yaml is real output: policies.yaml as a cluster stored it, and podberth's own records.
apiVersion: podberth.io/v1
kind: TestSuite
state: [policies.yaml, snapshot.yaml]
settings: {systemNamespaces: [platform-*], transientTaints: [starting], legacyAnnotations: true}
cases:
  - name: a pod is placed, and clamped to a recorded pool
    namespace: acme
    object:
      spec:
        nodeSelector: {customer: other}
        containers: [{name: main, resources: {requests: {memory: 14Gi}}}, {name: sidecar}]
    expect:
      allowed: true
      pools: [acme]
      warnings: [12881168Ki allocatable - 300Mi DaemonSets, has no node now]
      pod:
        spec:
          nodeSelector: {customer: acme, kubernetes.io/os: linux}
          imagePullSecrets: [{name: registry}]
          tolerations:
            - {key: customer, operator: Equal, value: acme, effect: NoExecute}
            - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            - {key: maintenance, value: planned, effect: NoExecute, tolerationSeconds: 60}
          affinity:
            nodeAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                nodeSelectorTerms: [{matchExpressions: [{key: retired, operator: DoesNotExist}]}]
              preferredDuringSchedulingIgnoredDuringExecution: [{weight: 5}]
          containers:
            - {name: main, resources: {requests: {memory: 11969Mi}}}
            - {name: sidecar, resources: {requests: {memory: 64Mi}, limits: {memory: 128Mi}}}
  - name: a share, and an allowed toleration
    namespace: acme
    object: {spec: {tolerations: [{key: customer, value: shared}], containers: [{name: notebook}]}}
    expect: {pod: {spec: {containers: [{resources: {requests: {memory: 3008Mi, cpu: 437m}}}]}}}
  - name: forced values
    namespace: acme
    object: {spec: {containers: [{name: hub}]}}
    expect: {pod: {spec: {containers: [{resources: {requests: {cpu: 400m}, limits: {cpu: 1}}}]}}}
  - name: too much CPU
    namespace: acme
    object: {spec: {containers: [{name: main, resources: {requests: {cpu: 2}}}]}}
    expect: {message: 50m headroom}
  - name: too much to lose
    namespace: acme
    object: {spec: {containers: [{name: main, resources: {requests: {memory: 64Gi}}}]}}
    expect: {message: maxShrinkPercent 50}
  - name: a reserved taint
    namespace: ci
    user: someone
    object: &blanket {spec: {tolerations: [{operator: Exists}], containers: [{name: main}]}}
    expect: {message: ClusterPodPolicy/customers reserves}
  - name: a system namespace
    namespace: platform-logs
    object: *blanket
    expect: {unchanged: true}
  - name: a warm slot, and a declared machine
    file: build.yaml
    expect:
      pools: [runners, warm]
      pod: {spec: {containers: [{resources: {requests: {memory: 14541Mi}}}]}}
