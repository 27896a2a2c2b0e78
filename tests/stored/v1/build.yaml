apiVersion: v1
kind: Pod
metadata: {name: build, namespace: ci, labels: {role: build}}
spec:
  containers: [{name: main, resources: {requests: {memory: 16Gi}}}]
