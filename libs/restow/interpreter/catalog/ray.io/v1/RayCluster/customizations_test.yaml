tests:
  - name: has a pod for each host of each worker
    operation: GetComponents
    expect:
      - {name: ray-head, replicas: 1, replicaRequirements: {resourceRequest: {cpu: 500m, memory: 1Gi}}}
      - {name: scoring, replicas: 6, replicaRequirements: {resourceRequest: {cpu: 750m, memory: 1Gi}}}
  - name: depends on what the head and the workers read
    operation: GetDependencies
    expect: [Secret/ledger-keys, Secret/data-keys]
  - name: adds up counts and quantities, within an int32
    operation: AggregateStatus
    members:
      east: {readyWorkerReplicas: 3, desiredMemory: 1Gi, maxWorkerReplicas: 2147483647}
      west: {readyWorkerReplicas: 1, desiredMemory: 512Mi, maxWorkerReplicas: 4}
    expect:
      readyWorkerReplicas: 4
      availableWorkerReplicas: 0
      desiredWorkerReplicas: 0
      minWorkerReplicas: 0
      maxWorkerReplicas: 2147483647
      desiredMemory: 1536Mi
  - name: is healthy once provisioned
    operation: InterpretHealth
    change:
      status: {conditions: [{type: HeadPodReady, status: "True"}, {type: RayClusterProvisioned, status: "True"}]}
    expect: true
  - name: is unhealthy when pods cannot be made
    operation: InterpretHealth
    change:
      status: {conditions: [{type: HeadPodReady, status: "True"}, {type: RayClusterProvisioned, status: "True"}, {type: ReplicaFailure, status: "True"}]}
    expect: false
  - name: cannot be divided
    operation: GetTraits
    expect: [indivisible]
  - name: keeps each group within its bounds, with a pod on each host
    operation: GetComponents
    change:
      spec: {workerGroupSpecs: [{groupName: low, replicas: 1, minReplicas: 2, numOfHosts: 4}, {groupName: high, replicas: 9, maxReplicas: 5}, {groupName: idle, replicas: 3, suspend: true}]}
    expect:
      - {name: ray-head, replicas: 1, replicaRequirements: "{{EXCLUDE}}"}
      - {name: low, replicas: 8, replicaRequirements: "{{EXCLUDE}}"}
      - {name: high, replicas: 5, replicaRequirements: "{{EXCLUDE}}"}
      - {name: idle, replicas: 0, replicaRequirements: "{{EXCLUDE}}"}
  - name: has no pods while it is suspended
    operation: GetComponents
    change:
      spec: {suspend: true}
    expect:
      - {name: ray-head, replicas: 0, replicaRequirements: "{{EXCLUDE}}"}
      - {name: scoring, replicas: 0, replicaRequirements: "{{EXCLUDE}}"}
  - name: is healthy when it is suspended as asked
    operation: InterpretHealth
    change:
      spec: {suspend: true}
      status: {conditions: [{type: RayClusterSuspended, status: "True"}]}
    expect: true
