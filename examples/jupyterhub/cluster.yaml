apiVersion: v1
kind: Namespace
metadata: {name: jupyterhub}
---
apiVersion: v1
kind: Node
metadata:
  name: core-1
  labels: {cloud.google.com/gke-nodepool: core}
status:
  allocatable: {memory: 2800Mi, cpu: 940m, pods: 110}
---
apiVersion: v1
kind: Node
metadata:
  name: users-1
  labels: {cloud.google.com/gke-nodepool: users, node.kubernetes.io/instance-type: n2-highmem-4}
spec:
  taints: [{key: hub.jupyter.org/dedicated, value: user, effect: NoSchedule}]
status:
  capacity: {memory: 32880844Ki, cpu: 4, pods: 110}
  allocatable: {memory: 29085900Ki, cpu: 3920m, pods: 110}
