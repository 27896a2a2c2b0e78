# yaml-language-server: $schema=../../schemas/testsuite.json
apiVersion: podberth.io/v1
kind: TestSuite
state: [cluster.yaml, policies.yaml]
cases:
  - name: a worker may take the warm slot or go to the workers' pool
    file: pods.yaml
    expect:
      pools: [general, worker]
      warnings: []
      pod:
        spec:
          affinity:
            podAntiAffinity:
              requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: warm}]
  - name: other pods stay on the general pool
    namespace: nebari
    object: {spec: {containers: [{name: hub}]}}
    expect: {unchanged: true, pools: [general]}
