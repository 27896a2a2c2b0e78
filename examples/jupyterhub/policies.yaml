# The hub and the proxy share one small node, for which the chart's requests are too high.
apiVersion: podberth.io/v1
kind: ClusterPodPolicy
metadata: {name: hub-core}
spec:
  namespaceSelector:
    matchLabels: {kubernetes.io/metadata.name: jupyterhub}
  podSelector:
    matchExpressions: [{key: component, operator: In, values: [hub, proxy]}]
  nodeSelector: {cloud.google.com/gke-nodepool: core}
  resources:
    - {containers: [hub], requests: {cpu: 400m}}
---
apiVersion: podberth.io/v1
kind: ClusterPodPolicy
metadata: {name: hub-users}
spec:
  namespaceSelector:
    matchLabels: {kubernetes.io/metadata.name: jupyterhub}
  podSelector:
    matchLabels: {component: singleuser-server}
  dedicated:
    - {key: hub.jupyter.org/dedicated, value: user, effect: NoSchedule, nodeLabel: {key: cloud.google.com/gke-nodepool, value: users}}
  resources:
    - {containers: [notebook], nodeShare: 1/4}
  fit:
    headroom: {memory: 2%, cpu: 50m}
