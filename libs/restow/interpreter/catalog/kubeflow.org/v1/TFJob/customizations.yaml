apiVersion: config.karmada.io/v1alpha1
kind: ResourceInterpreterCustomization
metadata:
  name: tfjob.v1.kubeflow.org
  annotations:
    restow.dev/traits: runsToCompletion, indivisible
    restow.dev/ttl-fields: spec.runPolicy.ttlSecondsAfterFinished
    restow.dev/traits-script: &traits |
      local training = require("restow.training")

      GetTraits = training.traits
      InterpretProgress = training.progress
    restow.dev/progress-script: *traits
spec:
  target:
    apiVersion: kubeflow.org/v1
    kind: TFJob
  customizations:
    componentResource: &script
      luaScript: |
        local training = require("restow.training")
        local values = require("restow.values")

        local function totals(items)
          local status, outcome = training.totals(items), training.outcome(items)
          local ends = {
            Succeeded = { reason = "Completed", message = "TFJob completed successfully" },
            Failed = { reason = "TFJobFailed", message = training.failure_message("TFJob", items) },
          }
          if ends[outcome] then
            local latest = training.latest(items, outcome, ends[outcome])
            local fields = { "type", "status", "reason", "message", "lastTransitionTime" }
            status.conditions = { values.pick(latest, fields) }
          end
          return status
        end

        InterpretHealth = training.is_healthy

        function GetComponents(obj)
          return training.components(obj, values.table(obj, "spec.tfReplicaSpecs"))
        end

        function GetDependencies(obj)
          return training.dependencies(obj, values.table(obj, "spec.tfReplicaSpecs"))
        end

        function AggregateStatus(obj, items)
          items = items or {}
          obj.status = #items == 1 and items[1].status or totals(items)
          return obj
        end
    statusAggregation: *script
    healthInterpretation: *script
    dependencyInterpretation: *script
