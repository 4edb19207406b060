apiVersion: config.karmada.io/v1alpha1
kind: ResourceInterpreterCustomization
metadata:
  name: notebook.v1.kubeflow.org
  annotations:
    restow.dev/traits: indivisible
    restow.dev/traits-script: |
      local values = require("restow.values")

      function GetTraits(obj)
        return { suspended = values.table(obj, "metadata.annotations")["kubeflow-resource-stopped"] ~= nil }
      end
spec:
  target:
    apiVersion: kubeflow.org/v1
    kind: Notebook
  customizations:
    replicaResource: &script
      luaScript: |
        local members = require("restow.members")
        local pods = require("restow.pods")
        local values = require("restow.values")
        local workload = require("restow.workload")

        local CRASHES = { "Error", "OOMKilled", "ContainerCannotRun" }

        local function is_well(status)
          local state = values.table(status, "containerState")
          if state.terminated then
            return values.number(state.terminated, "exitCode") == 0
              and not values.among(state.terminated.reason, CRASHES)
          end
          return state.running ~= nil or values.get(state, "waiting.reason") == "ContainerCreating"
        end

        -- The state that most needs attention. A pod that has no node has no state at all.
        local function container_state(items)
          for _, name in ipairs({ "terminated", "waiting" }) do
            local found = members.each(items, "containerState." .. name)[1]
            if found then
              return { [name] = found }
            end
          end
          if #members.each(items, "containerState.running") < #items then
            return { waiting = { reason = "Unschedulable" } }
          end
          return { running = { startedAt = members.greatest(items, "containerState.running.startedAt") } }
        end

        local function totals(items)
          local status = members.sums(items, { "readyReplicas" })
          local failed = members.where(items, function(each) return not is_well(each) end)
          local condition = { type = "Ready", status = "False", reason = "NotReady" }
          if #failed > 0 then
            local message = "Notebook executed failed in member clusters: " .. table.concat(failed, ", ")
            condition = { type = "Failed", status = "True", reason = "NotebookFailed", message = message }
          elseif status.readyReplicas >= #items then
            local message = "All notebooks are ready"
            condition = { type = "Ready", status = "True", reason = "Ready", message = message }
          end
          status.conditions, status.containerState = { condition }, container_state(items)
          return status
        end

        GetDependencies = workload.dependencies

        -- Also while it is stopped: at 0 it would leave its cluster, and with that its volumes.
        function GetReplicas(obj)
          return 1, pods.requirements(values.get(obj, "spec.template"))
        end

        function ReflectStatus(obj)
          return obj.status and values.merged({ readyReplicas = 0 }, obj.status) or {}
        end

        function AggregateStatus(obj, items)
          return members.aggregate(obj, items, totals)
        end

        function InterpretHealth(obj)
          local is_stopped = values.table(obj, "metadata.annotations")["kubeflow-resource-stopped"] ~= nil
          return is_stopped or is_well(obj.status)
        end
    statusReflection: *script
    statusAggregation: *script
    healthInterpretation: *script
    dependencyInterpretation: *script
