apiVersion: v1
kind: Namespace
metadata: {name: batch}
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: batch}
spec:
  template:
    metadata: {labels: {team: batch}}
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      taints: [{key: team, value: batch, effect: NoExecute}]
      requirements:
        - {key: karpenter.k8s.aws/instance-family, operator: In, values: [m5, r5]}
        - {key: karpenter.k8s.aws/instance-cpu, operator: Lt, values: ["17"]}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: logs, namespace: kube-system}
spec:
  selector: {matchLabels: {app: logs}}
  template:
    metadata: {labels: {app: logs}}
    spec:
      tolerations: [{operator: Exists}]
      containers: [{name: logs, image: example.org/logs, resources: {requests: {memory: 300Mi, cpu: 100m}}}]
