apiVersion: v1
kind: Pod
metadata: {name: assemble, namespace: batch}
spec:
  containers:
    - name: main
      image: example.org/assemble
      resources: {requests: {memory: 128Gi, cpu: 8}}
