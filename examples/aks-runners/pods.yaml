apiVersion: v1
kind: Pod
metadata:
  name: large-runner
  namespace: arc-runners
  labels: {app.kubernetes.io/component: runner}
spec:
  initContainers:
    - {name: dind, image: example.org/dind, restartPolicy: Always}
  containers:
    - name: runner
      image: example.org/runner
      resources: {requests: {memory: 16Gi, cpu: 2}}
