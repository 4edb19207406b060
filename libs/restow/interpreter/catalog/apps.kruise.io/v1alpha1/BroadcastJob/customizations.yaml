apiVersion: config.karmada.io/v1alpha1
kind: ResourceInterpreterCustomization
metadata:
  name: broadcastjob.v1alpha1.apps.kruise.io
  annotations:
    restow.dev/traits: runsToCompletion, indivisible
    restow.dev/ttl-fields: spec.completionPolicy.ttlSecondsAfterFinished
    restow.dev/traits-script: &traits |
      local values = require("restow.values")

      -- Under the policy Never it stays, to give a pod to each node that joins.
      function GetTraits(obj)
        return {
          runsToCompletion = values.get(obj, "spec.completionPolicy.type") ~= "Never",
          suspended = values.get(obj, "spec.paused") == true,
        }
      end

      function InterpretProgress(obj)
        if values.among(values.get(obj, "status.phase"), { "completed", "failed" }) then
          return "Finished"
        end
        return values.sum(obj.status, { "active", "succeeded", "failed" }) > 0 and "Started" or "NotStarted"
      end
    restow.dev/progress-script: *traits
spec:
  target:
    apiVersion: apps.kruise.io/v1alpha1
    kind: BroadcastJob
  customizations:
    replicaResource: &script
      luaScript: |
        local members = require("restow.members")
        local pods = require("restow.pods")
        local values = require("restow.values")
        local workload = require("restow.workload")

        GetDependencies = workload.dependencies
        ReflectStatus = members.reflect

        function GetReplicas(obj)
          local template = values.get(obj, "spec.template")
          return values.number(obj, "spec.parallelism", 1), pods.requirements(template)
        end

        -- A parallelism that is absent or a percentage counts as 1, and must stay as it is.
        function ReviseReplica(obj, replicas)
          if replicas ~= GetReplicas(obj) then
            obj.spec.parallelism = replicas
          end
          return obj
        end

        -- The member's controller labels the template with the job's name and UID.
        function Retain(desired, observed)
          local labels = values.get(observed, "spec.template.metadata.labels")
          local template = values.get(desired, "spec.template")
          if labels and template then
            template.metadata = values.merged(template.metadata, { labels = labels })
          end
          return desired
        end

        function AggregateStatus(obj, items)
          if not items or #items == 0 then
            return obj
          end
          local status = members.sums(items, { "active", "succeeded", "failed", "desired" })
          local order = { "failed", "running", "paused", "completed" }
          status.phase = members.worst(items, "phase", order).phase or ""
          local failed = members.with_condition(items, "Failed")
          if #failed > 0 then
            local message = "Job executed failed in member clusters: " .. table.concat(failed, ", ")
            status.conditions = {
              { type = "Failed", status = "True", reason = "JobFailed", message = message },
            }
          elseif #members.with_condition(items, "Complete") == #items then
            status.conditions = {
              { type = "Completed", status = "True", reason = "Completed", message = "Job completed" },
            }
          end
          obj.status = status
          return obj
        end

        function InterpretHealth(obj)
          return values.get(obj, "status.phase") ~= "failed"
            and values.number(obj, "status.active") + values.number(obj, "status.succeeded") > 0
        end
    replicaRevision: *script
    retention: *script
    statusReflection: *script
    statusAggregation: *script
    healthInterpretation: *script
    dependencyInterpretation: *script
