apiVersion: apps/v1
kind: Deployment
metadata: {name: conda-store-worker, namespace: nebari}
spec:
  replicas: 6
  selector: {matchLabels: {app: conda-store-worker}}
  template:
    metadata:
      labels: {app: conda-store-worker, role: nebari-conda-store-worker}
    spec:
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions: [{key: cloud.google.com/gke-nodepool, operator: In, values: [general]}]
      containers:
        - name: worker
          image: example.org/conda-store-server
          resources: {requests: {memory: 4Gi, cpu: 1}}
