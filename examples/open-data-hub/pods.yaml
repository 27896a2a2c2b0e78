apiVersion: apps/v1
kind: StatefulSet
metadata: {name: analysis, namespace: fraud}
spec:
  selector: {matchLabels: {notebook-name: analysis}}
  template:
    metadata:
      labels: {notebook-name: analysis, opendatahub.io/workbenches: "true"}
    spec:
      containers:
        - name: analysis
          image: example.org/workbench
          resources: {limits: {memory: 16Gi, cpu: 2}}
        - name: proxy
          image: example.org/proxy
          resources: {limits: {memory: 64Mi, cpu: 100m}}
