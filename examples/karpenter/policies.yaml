apiVersion: podberth.io/v1
kind: ClusterPodPolicy
metadata: {name: batch}
spec:
  namespaceSelector:
    matchLabels: {kubernetes.io/metadata.name: batch}
  dedicated: [{key: team, value: batch}]
  fit: {memory: Trim}
