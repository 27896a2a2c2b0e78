# snapshot.yaml is real output of `podberth snapshot`, with the SizeRecords that release 0.4.0 wrote in that cluster.
apiVersion: podberth.io/v1
kind: TestSuite
state: [snapshot.yaml]
cases:
  - name: a record keeps its peaks and its CPU
    namespace: t
    object:
      metadata: {labels: {hub.jupyter.org/username: ann}}
      spec: {containers: [{name: c0, resources: {requests: {memory: 4Gi, cpu: "1"}}}]}
    expect: {pod: {spec: {containers: [{name: c0, resources: {requests: {memory: 2279Mi, cpu: 460m}}}]}}}
  - name: a record keeps the size that it was learnt for
    namespace: t
    object:
      metadata: {labels: {hub.jupyter.org/username: ann}}
      spec: {containers: [{name: c0, resources: {requests: {memory: 8Gi}}}]}
    expect: {pod: {spec: {containers: [{name: c0, resources: {requests: {memory: 8Gi}}}]}}}
  - name: an image's record keeps its kill
    namespace: t
    object:
      metadata: {name: another}
      spec: {containers: [{name: main, image: example.org/image, resources: {limits: {memory: 100Mi}}}]}
    expect: {pod: {spec: {containers: [{name: main, resources: {limits: {memory: 200Mi}}}]}}}
