tests:
  - name: has the replicas and needs of its spec
    operation: GetReplicas
    expect:
      replica: 6
      requires: {resourceRequest: {cpu: 500m, memory: 1Gi}}
  - name: takes a share as its parallelism
    operation: ReviseReplica
    replicas: 2
    expect: {spec: {parallelism: 2}}
  - name: depends on what its pods read
    operation: GetDependencies
    expect: [Secret/ledger-keys]
  - name: keeps the labels that the member adds to its pods
    operation: Retain
    observed:
      spec: {template: {metadata: {labels: {broadcastjob-name: ledger}}}}
    expect:
      spec: {template: {metadata: {labels: {broadcastjob-name: ledger}}}}
  - name: reports its status
    operation: ReflectStatus
    change:
      status: {phase: running, active: 2}
    expect: {phase: running, active: 2}
  - name: runs until it is complete everywhere
    operation: AggregateStatus
    members:
      east: {phase: running, active: 2, desired: 2}
      west: {phase: completed, succeeded: 3, desired: 3, conditions: [{type: Complete, status: "True"}]}
    expect: {phase: running, active: 2, succeeded: 3, failed: 0, desired: 5}
  - name: is healthy while it runs
    operation: InterpretHealth
    change:
      status: {phase: running, active: 2}
    expect: true
  - name: is unhealthy once it has failed
    operation: InterpretHealth
    change:
      status: {phase: failed, succeeded: 1}
    expect: false
  - name: runs once, in one cluster
    operation: GetTraits
    expect: [runsToCompletion, indivisible]
  - name: never ends under the policy Never
    operation: GetTraits
    change:
      spec: {completionPolicy: {type: Never}}
    expect: [indivisible]
  - name: keeps a parallelism that is a percentage
    operation: ReviseReplica
    change:
      spec: {parallelism: 50%}
    replicas: 1
    expect: {}
  - name: has not started without a pod
    operation: InterpretProgress
    change:
      status: {phase: paused, desired: 3}
    expect: {progress: NotStarted}
  - name: has started with one
    operation: InterpretProgress
    change:
      status: {phase: running, active: 1}
    expect: {progress: Started}
  - name: has finished once it is complete
    operation: InterpretProgress
    change:
      spec: {completionPolicy: {ttlSecondsAfterFinished: 30}}
      status: {phase: completed}
    expect: {progress: Finished, ttlSeconds: 30}
