apiVersion: podberth.io/v1
kind: NodeShape
metadata:
  name: runners
spec:
  labels:
    agentpool: runners
    kubernetes.azure.com/agentpool: runners
    kubernetes.azure.com/mode: user
    kubernetes.io/arch: amd64
    kubernetes.io/os: linux
  machine:
    instanceType: Standard_E2s_v5
    maxPods: 50
    provider: aks
  maxNodes: 20
  taints:
  - effect: NoSchedule
    key: dedicated
    value: ci
