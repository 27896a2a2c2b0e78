# yaml-language-server: $schema=../../schemas/testsuite.json
apiVersion: podberth.io/v1
kind: TestSuite
state: [cluster.yaml, policies.yaml]
cases:
  - name: a job that asks for a whole r5.4xlarge gets what Karpenter launches one for
    file: pods.yaml
    expect:
      pools: [batch]
      warnings: [on NodePool batch (r5.4xlarge)]
      pod: {spec: {containers: [{resources: {requests: {memory: 118012Mi}}}]}}
  - name: a job's own selector narrows the types
    namespace: batch
    object:
      spec:
        nodeSelector: {karpenter.k8s.aws/instance-family: m5}
        containers: [{name: main, resources: {requests: {memory: 64Gi}}}]
    expect: {warnings: [m5.4xlarge]}
