apiVersion: v1
kind: Pod
metadata: {name: runner, namespace: acme}
spec:
  containers:
    - name: runner
      image: example.org/runner
      resources: {requests: {memory: 14Gi}}
---
apiVersion: v1
kind: Pod
metadata: {name: trespasser, namespace: acme}
spec:
  tolerations: [{key: customer, value: globex, effect: NoExecute}]
  containers: [{name: main, image: example.org/main}]
