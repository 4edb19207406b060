apiVersion: config.karmada.io/v1alpha1
kind: ResourceInterpreterCustomization
metadata:
  name: uniteddeployment.v1alpha1.apps.kruise.io
  annotations:
    restow.dev/traits: countsUpdated
spec:
  target:
    apiVersion: apps.kruise.io/v1alpha1
    kind: UnitedDeployment
  customizations:
    replicaResource: &script
      luaScript: |
        local pods = require("restow.pods")
        local values = require("restow.values")
        local workload = require("restow.workload")

        local COUNTERS = {
          "replicas", "readyReplicas", "updatedReplicas", "availableReplicas", "unavailableReplicas",
        }
        local SUBSETS = {
          "deploymentTemplate", "statefulSetTemplate", "advancedStatefulSetTemplate", "cloneSetTemplate",
        }

        local function pod_template(obj)
          local template = values.get(obj, "spec.template")
          for _, subset in ipairs(SUBSETS) do
            template = values.get(template, subset .. ".spec.template") or template
          end
          return template
        end

        ReviseReplica = workload.revise
        InterpretHealth = workload.is_rolled_out

        function GetReplicas(obj)
          return values.number(obj, "spec.replicas", 1), pods.requirements(pod_template(obj))
        end

        function GetDependencies(obj)
          return pods.dependencies(obj, { pod_template(obj) })
        end

        function ReflectStatus(obj)
          return workload.reflect(obj, COUNTERS, { "conditions" })
        end

        function AggregateStatus(obj, items)
          return workload.aggregate(obj, items, COUNTERS)
        end
    replicaRevision: *script
    statusReflection: *script
    statusAggregation: *script
    healthInterpretation: *script
    dependencyInterpretation: *script
