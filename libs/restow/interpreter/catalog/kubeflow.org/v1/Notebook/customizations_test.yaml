tests:
  - name: is one pod
    operation: GetReplicas
    expect:
      replica: 1
      requires: {resourceRequest: {cpu: 500m, memory: 1Gi}}
  - name: depends on what its pods read
    operation: GetDependencies
    expect: [Secret/ledger-keys]
  - name: always reports its ready replicas
    operation: ReflectStatus
    change:
      status: {containerState: {waiting: {reason: ErrImagePull}}}
    expect: {readyReplicas: 0, containerState: {waiting: {reason: ErrImagePull}}}
  - name: is not ready while it starts in one member
    operation: AggregateStatus
    members:
      east: {readyReplicas: 1, containerState: {running: {startedAt: "2026-03-01T08:00:00Z"}}}
      west: {containerState: {waiting: {reason: ContainerCreating}}}
    expect:
      readyReplicas: 1
      containerState: {waiting: {reason: ContainerCreating}}
      conditions: [{type: Ready, status: "False", reason: NotReady}]
  - name: is healthy while it runs
    operation: InterpretHealth
    change:
      status: {containerState: {running: {startedAt: "2026-03-01T08:00:00Z"}}}
    expect: true
  - name: is unhealthy after a crash
    operation: InterpretHealth
    change:
      status: {containerState: {terminated: {exitCode: 2}}}
    expect: false
  - name: is suspended while it is stopped
    operation: GetTraits
    change:
      metadata: {annotations: {kubeflow-resource-stopped: "2026-03-01T09:00:00Z"}}
    expect: [indivisible, suspended]
  - name: is healthy while it is stopped
    operation: InterpretHealth
    change:
      metadata: {annotations: {kubeflow-resource-stopped: "2026-03-01T09:00:00Z"}}
    expect: true
