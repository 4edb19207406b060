apiVersion: config.karmada.io/v1alpha1
kind: ResourceInterpreterCustomization
metadata:
  name: pytorchjob.v1.kubeflow.org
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
    kind: PyTorchJob
  customizations:
    componentResource: &script
      luaScript: |
        local training = require("restow.training")
        local values = require("restow.values")

        local function totals(items)
          local status, outcome = training.totals(items), training.outcome(items)
          local messages = {
            Created = "PyTorchJob is created.",
            Running = "PyTorchJob is running.",
            Succeeded = "PyTorchJob is successfully completed.",
            Failed = training.failure_message("PyTorchJob", items),
          }
          for _, name in ipairs({ "Created", outcome }) do
            values.append(status.conditions, { training.latest(items, name, { message = messages[name] }) })
          end
          return status
        end

        InterpretHealth = training.is_healthy

        function GetComponents(obj)
          return training.components(obj, values.table(obj, "spec.pytorchReplicaSpecs"))
        end

        function GetDependencies(obj)
          return training.dependencies(obj, values.table(obj, "spec.pytorchReplicaSpecs"))
        end

        function AggregateStatus(obj, items)
          items = items or {}
          obj.status = #items == 1 and items[1].status or totals(items)
          return obj
        end
    statusAggregation: *script
    healthInterpretation: *script
    dependencyInterpretation: *script
