# snapshot.yaml is real output of `podberth snapshot`.
apiVersion: podberth.io/v1
kind: TestSuite
state: [snapshot.yaml]
settings: {poolLabels: [team], openEndedPools: [burst-*]}
cases:
  - name: a shape keeps its instance type, GPUs and zones
    namespace: acme
    object:
      spec:
        nodeSelector: {topology.kubernetes.io/zone: us-west-2a}
        containers: [{name: main, resources: {requests: {memory: 32Gi}, limits: {nvidia.com/gpu: 1}}}]
    expect: {pools: [users], warnings: ["memory 32Gi -> ", r5.xlarge]}
  - name: a claim keeps its zone, and a NodePool its types
    namespace: acme
    object:
      spec:
        volumes: [{name: home, persistentVolumeClaim: {claimName: home}}]
        containers: [{name: main, resources: {requests: {memory: 32Gi}}}]
    expect: {pools: [builds], pod: {spec: {containers: [{name: main, resources: {requests: {memory: 29317Mi}}}]}}}
  - name: Trim leaves a far larger pod alone
    namespace: acme
    object:
      spec:
        containers: [{name: main, resources: {requests: {memory: 64Gi}}}]
    expect: {warnings: [was left as it is]}
