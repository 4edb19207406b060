apiVersion: config.karmada.io/v1alpha1
kind: ResourceInterpreterCustomization
metadata:
  name: job.v1alpha1.batch.volcano.sh
  annotations:
    restow.dev/traits: runsToCompletion, indivisible
spec:
  target:
    apiVersion: batch.volcano.sh/v1alpha1
    kind: Job
  customizations:
    componentResource: &script
      luaScript: |
        local members = require("restow.members")
        local pods = require("restow.pods")
        local values = require("restow.values")

        local COUNTERS = {
          "pending", "running", "succeeded", "failed", "terminating", "unknown",
          "minAvailable", "retryCount",
        }
        local PHASES = {
          "Failed", "Aborting", "Aborted", "Terminating", "Terminated",
          "Restarting", "Pending", "Running", "Completing", "Completed",
        }
        local SECONDS = { h = 3600, m = 60, s = 1, ms = 0.001 }

        local function seconds(duration)
          local total = 0
          for amount, unit in string.gmatch(duration or "", "([%d.]+)([^%d.]+)") do
            total = total + tonumber(amount) * (SECONDS[unit] or 0)
          end
          return total
        end

        local function totals(items)
          local status = {
            state = members.worst(items, "state.phase", PHASES).state,
            version = members.greatest(items, "version"),
            taskStatusCount = members.combined(items, "taskStatusCount"),
            controlledResources = members.combined(items, "controlledResources"),
          }
          for name, sum in pairs(members.sums(items, COUNTERS)) do
            status[name] = sum > 0 and sum or nil
          end
          for _, duration in ipairs(members.each(items, "runningDuration")) do
            if seconds(duration) >= seconds(status.runningDuration) then
              status.runningDuration = duration
            end
          end
          return status
        end

        ReflectStatus = members.reflect

        -- A gang starts once each task has its minimum, so that is what must fit.
        function GetComponents(obj)
          local components = {}
          for index, task in ipairs(values.table(obj, "spec.tasks")) do
            local count = task.minAvailable or task.replicas or 1
            components[index] = pods.component(task.name or "task-" .. (index - 1), count, task.template)
          end
          return components
        end

        function AggregateStatus(obj, items)
          return members.aggregate(obj, items, totals)
        end

        function InterpretHealth(obj)
          local phase = values.get(obj, "status.state.phase")
          return values.among(phase, { "Running", "Completing", "Completed" })
        end

        function GetDependencies(obj)
          local templates = {}
          for _, task in ipairs(values.table(obj, "spec.tasks")) do
            templates[#templates + 1] = task.template
          end
          return pods.dependencies(obj, templates)
        end
    statusReflection: *script
    statusAggregation: *script
    healthInterpretation: *script
    dependencyInterpretation: *script
