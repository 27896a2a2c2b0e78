# yaml-language-server: $schema=../../schemas/testsuite.json
apiVersion: podberth.io/v1
kind: TestSuite
state: [cluster.yaml, policies.yaml]
cases:
  - name: a workbench goes to its customer's node and fits there
    file: pods.yaml
    expect:
      pools: [acme-cpu]
      pod:
        spec:
          tolerations: [{key: customer, operator: Equal, value: acme, effect: NoExecute}]
          containers:
            - {name: analysis, resources: {requests: {memory: 14272Mi}, limits: {memory: 14272Mi}}}
            - {name: proxy, resources: {requests: {memory: 64Mi}}}
  - name: a model goes to its customer's GPU node
    namespace: fraud
    object:
      metadata: {labels: {serving.kserve.io/inferenceservice: scorer}}
      spec:
        initContainers: [{name: storage-initializer}]
        containers: [{name: kserve-container, resources: {limits: {memory: 32Gi, nvidia.com/gpu: 1}}}]
    expect: {pools: [acme-gpu], warnings: []}
  - name: a pod cannot tolerate another customer's taint
    namespace: fraud
    object:
      spec:
        tolerations: [{key: customer, value: globex}]
        containers: [{name: main}]
    expect: {message: ClusterPodPolicy/customers reserves}
  - name: a node agent runs everywhere
    namespace: monitoring
    object:
      kind: DaemonSet
      spec: {template: {spec: {tolerations: [{operator: Exists}], containers: [{name: exporter}]}}}
    expect: {unchanged: true, pools: [acme-cpu, acme-gpu, globex-cpu]}
