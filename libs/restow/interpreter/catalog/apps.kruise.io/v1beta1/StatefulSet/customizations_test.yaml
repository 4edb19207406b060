tests:
  - name: has the replicas and needs of its spec
    operation: GetReplicas
    expect:
      replica: 6
      requires: {resourceRequest: {cpu: 500m, memory: 1Gi}}
  - name: takes a share
    operation: ReviseReplica
    replicas: 2
    expect: {spec: {replicas: 2}}
  - name: depends on what its pods read
    operation: GetDependencies
    expect: [Secret/ledger-keys]
  - name: reports its counters with both generations
    operation: ReflectStatus
    change:
      metadata:
        annotations: {resourcetemplate.karmada.io/generation: "9"}
      status: {replicas: 6, currentReplicas: 2, collisionCount: 1}
    expect: {replicas: 6, currentReplicas: 2, generation: 4, resourceTemplateGeneration: 9}
  - name: adds up the members
    operation: AggregateStatus
    members:
      east: {replicas: 4, readyReplicas: 3, generation: 1, observedGeneration: 1, resourceTemplateGeneration: 4}
      west: {replicas: 2, readyReplicas: 2, generation: 1, observedGeneration: 1, resourceTemplateGeneration: 4}
    expect:
      replicas: 6
      readyReplicas: 5
      availableReplicas: 0
      currentReplicas: 0
      updatedReplicas: 0
      updatedReadyReplicas: 0
      currentRevision: ""
      updateRevision: ""
      observedGeneration: 4
  - name: is healthy once updated down to its partition
    operation: InterpretHealth
    change:
      status: {observedGeneration: 4, updatedReplicas: 4, availableReplicas: 6}
    expect: true
  - name: is unhealthy before that
    operation: InterpretHealth
    change:
      status: {observedGeneration: 4, updatedReplicas: 3, availableReplicas: 6}
    expect: false
  - name: is unhealthy while its pods are ready but not yet available
    operation: InterpretHealth
    change:
      metadata: {generation: 2}
      spec: {replicas: 2, minReadySeconds: 20}
      status: {observedGeneration: 2, updatedReplicas: 2, readyReplicas: 2, availableReplicas: 0}
    expect: false
  - name: is healthy with old pods that only their owner replaces
    operation: InterpretHealth
    change:
      metadata: {generation: 2}
      spec: {replicas: 2, updateStrategy: {type: OnDelete}}
      status: {observedGeneration: 2, updatedReplicas: 0, readyReplicas: 2, availableReplicas: 2}
    expect: true
