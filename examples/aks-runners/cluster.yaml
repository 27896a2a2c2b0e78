apiVersion: v1
kind: Namespace
metadata: {name: arc-runners}
---
apiVersion: v1
kind: Node
metadata:
  name: system-1
  labels: {kubernetes.io/os: linux, agentpool: system}
status:
  capacity: {memory: 7116264Ki, cpu: 2, pods: 110}
  allocatable: {memory: 4670952Ki, cpu: 1900m, pods: 110}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: logs, namespace: kube-system}
spec:
  selector: {matchLabels: {app: logs}}
  template:
    metadata: {labels: {app: logs}}
    spec:
      nodeSelector: {kubernetes.io/os: linux}
      tolerations: [{operator: Exists}]
      containers: [{name: logs, image: example.org/logs, resources: {requests: {memory: 300Mi, cpu: 100m}}}]
