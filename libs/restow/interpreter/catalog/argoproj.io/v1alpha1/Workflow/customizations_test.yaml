tests:
  - name: needs the most that any step needs
    operation: GetReplicas
    expect:
      replica: 6
      requires: {resourceRequest: {cpu: 2, memory: 1Gi}, nodeClaim: {nodeSelector: {pool: batch}}}
  - name: takes a share as its parallelism
    operation: ReviseReplica
    replicas: 2
    expect: {spec: {parallelism: 2}}
  - name: depends on what its steps name outright
    operation: GetDependencies
    expect: [Secret/ledger-keys]
  - name: keeps the member's progress and pause
    operation: Retain
    observed: {spec: {suspend: true}, status: {phase: Running}}
    expect: {spec: {suspend: true}, status: {phase: Running}}
  - name: is healthy while it runs
    operation: InterpretHealth
    change:
      status: {phase: Running}
    expect: true
  - name: is unhealthy after an error
    operation: InterpretHealth
    change:
      status: {phase: Error}
    expect: false
  - name: runs once, in one cluster
    operation: GetTraits
    expect: [runsToCompletion, indivisible]
  - name: is suspended by its spec
    operation: GetTraits
    change:
      spec: {suspend: true}
    expect: [runsToCompletion, indivisible, suspended]
  - name: gets no limit that its owner did not set
    operation: ReviseReplica
    change:
      spec: {parallelism: null}
    replicas: 1
    expect: {}
  - name: has not started while it waits for its turn
    operation: InterpretProgress
    change:
      status: {phase: Pending}
    expect: {progress: NotStarted}
  - name: has started once it runs
    operation: InterpretProgress
    change:
      status: {phase: Running}
    expect: {progress: Started}
  - name: is kept for the time after failure
    operation: InterpretProgress
    change:
      spec: {ttlStrategy: {secondsAfterCompletion: 60, secondsAfterFailure: 900}}
      status: {phase: Failed}
    expect: {progress: Finished, ttlSeconds: 900}
  - name: is otherwise kept for the time after completion
    operation: InterpretProgress
    change:
      spec: {ttlStrategy: {secondsAfterCompletion: 60, secondsAfterFailure: 900}}
      status: {phase: Succeeded}
    expect: {progress: Finished, ttlSeconds: 60}
