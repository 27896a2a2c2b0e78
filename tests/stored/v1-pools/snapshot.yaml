apiVersion: v1
kind: List
podberthSnapshot:
  kinds:
  - ClusterPodPolicy
  - Namespace
  - NodePool
  - NodeShape
  - PersistentVolume
  - PersistentVolumeClaim
  version: 1
items:
- apiVersion: v1
  kind: Namespace
  metadata:
    name: acme
- apiVersion: podberth.io/v1
  kind: ClusterPodPolicy
  metadata:
    name: trim
  spec:
    fit:
      memory: Trim
    namespaceSelector: {}
- apiVersion: podberth.io/v1
  kind: NodeShape
  metadata:
    name: users
  spec:
    labels:
      eks.amazonaws.com/nodegroup: users
    machine:
      gpus: 1
      instanceType: r5.xlarge
      provider: eks
    maxNodes: 20
    zones:
    - us-west-2a
- apiVersion: karpenter.sh/v1
  kind: NodePool
  metadata:
    name: builds
  spec:
    template:
      spec:
        nodeClassRef:
          group: karpenter.k8s.aws
          kind: EC2NodeClass
          name: default
        requirements:
        - key: node.kubernetes.io/instance-type
          operator: In
          values:
          - r5.xlarge
        - key: topology.kubernetes.io/zone
          operator: In
          values:
          - us-west-2b
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata:
    name: home
    namespace: acme
  spec:
    volumeName: home
- apiVersion: v1
  kind: PersistentVolume
  metadata:
    labels:
      topology.kubernetes.io/zone: us-west-2b
    name: home
