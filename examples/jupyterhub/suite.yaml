# yaml-language-server: $schema=../../schemas/testsuite.json
apiVersion: podberth.io/v1
kind: TestSuite
state: [cluster.yaml, policies.yaml]
cases:
  - name: the hub goes to the core node with a request that fits
    namespace: jupyterhub
    object:
      metadata: {labels: {component: hub}}
      spec: {containers: [{name: hub, resources: {requests: {cpu: 500m}}}]}
    expect:
      pools: [core]
      pod: {spec: {containers: [{name: hub, resources: {requests: {cpu: 400m}}}]}}
  - name: a user gets a quarter of a node, less the sidecar
    file: pods.yaml
    expect:
      pools: [users]
      pod:
        spec:
          containers: [{name: notebook, resources: {requests: {memory: 6895Mi, cpu: 867m}, limits: {memory: 6895Mi}}}]
  - name: a profile can pick a smaller share
    namespace: jupyterhub
    object:
      metadata:
        labels: {component: singleuser-server}
        annotations: {podberth.io/node-share: 1/16}
      spec: {containers: [{name: notebook}]}
    expect:
      pod: {spec: {containers: [{resources: {requests: {memory: 1739Mi}}}]}}
