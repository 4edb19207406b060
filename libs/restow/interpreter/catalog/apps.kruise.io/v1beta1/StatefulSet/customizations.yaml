apiVersion: config.karmada.io/v1alpha1
kind: ResourceInterpreterCustomization
metadata:
  name: statefulset.v1beta1.apps.kruise.io
  annotations:
    restow.dev/traits: ordered, countsAvailable, countsUpdated
    restow.dev/partition-field: spec.updateStrategy.rollingUpdate.partition
spec:
  target:
    apiVersion: apps.kruise.io/v1beta1
    kind: StatefulSet
  customizations:
    replicaResource: &script
      luaScript: |
        local values = require("restow.values")
        local workload = require("restow.workload")

        local COUNTERS = {
          "replicas", "readyReplicas", "availableReplicas",
          "currentReplicas", "updatedReplicas", "updatedReadyReplicas",
        }
        local LABELS = { "currentRevision", "updateRevision" }

        GetReplicas = workload.replicas
        ReviseReplica = workload.revise
        GetDependencies = workload.dependencies

        function ReflectStatus(obj)
          return workload.reflect(obj, COUNTERS, LABELS)
        end

        function AggregateStatus(obj, items)
          return workload.aggregate(obj, items, COUNTERS, LABELS)
        end

        function InterpretHealth(obj)
          local partition = values.number(obj, "spec.updateStrategy.rollingUpdate.partition")
          local is_manual = values.get(obj, "spec.updateStrategy.type") == "OnDelete"
          return workload.is_rolled_out(obj, is_manual and math.huge or partition)
        end
    replicaRevision: *script
    statusReflection: *script
    statusAggregation: *script
    healthInterpretation: *script
    dependencyInterpretation: *script
