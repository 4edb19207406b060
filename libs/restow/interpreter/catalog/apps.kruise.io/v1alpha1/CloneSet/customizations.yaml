apiVersion: config.karmada.io/v1alpha1
kind: ResourceInterpreterCustomization
metadata:
  name: cloneset.v1alpha1.apps.kruise.io
  annotations:
    restow.dev/traits: countsAvailable, countsUpdated
    restow.dev/partition-field: spec.updateStrategy.partition
spec:
  target:
    apiVersion: apps.kruise.io/v1alpha1
    kind: CloneSet
  customizations:
    replicaResource: &script
      luaScript: |
        local values = require("restow.values")
        local workload = require("restow.workload")

        local COUNTERS = {
          "replicas", "readyReplicas", "availableReplicas",
          "updatedReplicas", "updatedReadyReplicas", "expectedUpdatedReplicas",
        }
        local LABELS = { "currentRevision", "updateRevision", "labelSelector" }

        GetReplicas = workload.replicas
        ReviseReplica = workload.revise
        GetDependencies = workload.dependencies

        function ReflectStatus(obj)
          return workload.reflect(obj, COUNTERS, LABELS)
        end

        function AggregateStatus(obj, items)
          return workload.aggregate(obj, items, COUNTERS, items and LABELS)
        end

        function InterpretHealth(obj)
          local wanted = values.number(obj, "spec.replicas", 1)
          local expected = values.number(obj, "status.expectedUpdatedReplicas", wanted)
          return workload.is_rolled_out(obj, wanted - expected)
        end
    replicaRevision: *script
    statusReflection: *script
    statusAggregation: *script
    healthInterpretation: *script
    dependencyInterpretation: *script
