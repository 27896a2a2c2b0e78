apiVersion: v1
kind: Pod
metadata:
  name: jupyter-user-1
  namespace: jupyterhub
  labels: {component: singleuser-server}
spec:
  tolerations: [{key: hub.jupyter.org/dedicated, operator: Equal, value: user, effect: NoSchedule}]
  containers:
    - {name: notebook, image: example.org/notebook}
    - {name: proxy, image: example.org/proxy, resources: {limits: {memory: 64Mi, cpu: 100m}}}
