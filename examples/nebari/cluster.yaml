apiVersion: v1
kind: Namespace
metadata: {name: nebari}
---
apiVersion: v1
kind: Node
metadata:
  name: general-1
  labels: {cloud.google.com/gke-nodepool: general, warm: builds}
status:
  allocatable: {memory: 28Gi, cpu: 7910m, pods: 110}
---
apiVersion: v1
kind: Node
metadata:
  name: worker-1
  labels: {cloud.google.com/gke-nodepool: worker}
spec:
  taints: [{key: dedicated, value: nebari, effect: NoSchedule}]
status:
  allocatable: {memory: 28Gi, cpu: 7910m, pods: 110}
---
apiVersion: v1
kind: Node
metadata:
  name: user-1
  labels: {cloud.google.com/gke-nodepool: user}
spec:
  taints: [{key: dedicated, value: nebari, effect: NoSchedule}]
status:
  allocatable: {memory: 28Gi, cpu: 7910m, pods: 110}
