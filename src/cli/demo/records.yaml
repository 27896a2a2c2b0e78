# A made-up day under mode Full. Memory is in MiB-seconds, and CPU in millicore-seconds.
apiVersion: podberth.io/v1
kind: NodeShape
metadata: {name: workers}
spec:
  labels: {agentpool: workers}
  allocatable: {memory: 28Gi, cpu: 7800m}
---
apiVersion: podberth.io/v1
kind: SizeRecord
metadata: {name: build, namespace: acme}
spec: {group: {labels: {job: build}}}
status:
  days:
    - date: "2026-03-02"
      pool: workers
      totals:
        asked: {memory: 4718592000, cpu: 2304000000}
        given: {memory: 2654208000, cpu: 1476000000}
        used: {memory: 1437696000, cpu: 1206000000}
        podSeconds: 1152000
        sampledSeconds: 1152000
        runs: 960
        kills: 3
        rescued: 3
---
apiVersion: podberth.io/v1
kind: SizeRecord
metadata: {name: web, namespace: acme}
spec: {group: {owner: Deployment/web}}
status:
  days:
    - date: "2026-03-02"
      pool: workers
      totals:
        asked: {memory: 2123366400, cpu: 1036800000}
        given: {memory: 958464000, cpu: 345600000}
        used: {memory: 516096000, cpu: 219600000}
        podSeconds: 1036800
        sampledSeconds: 1036800
        cutsTakenBack: 1
---
apiVersion: podberth.io/v1
kind: SizeRecord
metadata: {name: nightly, namespace: globex}
spec: {group: {owner: CronJob/nightly}}
status:
  days:
    - date: "2026-03-02"
      pool: workers
      totals:
        asked: {memory: 707788800, cpu: 345600000}
        given: {memory: 1142784000, cpu: 316800000}
        used: {memory: 903168000, cpu: 266400000}
        podSeconds: 172800
        sampledSeconds: 172800
        runs: 24
        kills: 2
        rescued: 2
---
apiVersion: podberth.io/v1
kind: SizeRecord
metadata: {name: api, namespace: globex}
spec: {group: {owner: Deployment/api}}
status:
  days:
    - date: "2026-03-02"
      pool: workers
      totals:
        asked: {memory: 2831155200, cpu: 691200000}
        given: {memory: 1548288000, cpu: 468000000}
        used: {memory: 995328000, cpu: 374400000}
        podSeconds: 691200
        sampledSeconds: 691200
