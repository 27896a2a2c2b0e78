apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: Namespace, metadata: {name: fraud, labels: {customer: acme}}}
  - {apiVersion: v1, kind: Namespace, metadata: {name: monitoring}}
  - &node
    apiVersion: v1
    kind: Node
    metadata: {name: acme-cpu, labels: {customer: acme}}
    spec:
      taints: [{key: customer, value: acme, effect: NoExecute}]
    status:
      allocatable: {memory: 14Gi, cpu: 3500m, pods: 250}
  - <<: *node
    metadata: {name: globex-cpu, labels: {customer: globex}}
    spec:
      taints: [{key: customer, value: globex, effect: NoExecute}]
  - <<: *node
    metadata: {name: acme-gpu, labels: {customer: acme, workload: models}}
    spec:
      taints:
        - {key: customer, value: acme, effect: NoExecute}
        - {key: workload, value: models, effect: NoSchedule}
    status:
      allocatable: {memory: 60Gi, cpu: 15500m, pods: 250, nvidia.com/gpu: 1}
