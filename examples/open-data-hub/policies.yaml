# Each customer's projects run on that customer's nodes, and nobody else's pods do.
apiVersion: podberth.io/v1
kind: ClusterPodPolicy
metadata: {name: customers}
spec:
  namespaceSelector:
    matchExpressions: [{key: customer, operator: Exists}]
  dedicated:
    - {key: customer, valueFromNamespaceLabel: customer}
  reservedTaints: [customer]
  fit: {memory: Trim}
---
# Models go to the customer's GPU nodes.
apiVersion: podberth.io/v1
kind: ClusterPodPolicy
metadata: {name: models}
spec:
  namespaceSelector:
    matchExpressions: [{key: customer, operator: Exists}]
  podSelector:
    matchExpressions: [{key: serving.kserve.io/inferenceservice, operator: Exists}]
  dedicated:
    - {key: workload, value: models, effect: NoSchedule}
---
# Node agents may run everywhere.
apiVersion: podberth.io/v1
kind: ClusterPodPolicy
metadata: {name: monitoring}
spec:
  namespaceSelector:
    matchLabels: {kubernetes.io/metadata.name: monitoring}
  allowedTolerations: [{operator: Exists}]
