apiVersion: config.karmada.io/v1alpha1
kind: ResourceInterpreterCustomization
metadata:
  name: rollout.v1alpha1.argoproj.io
  annotations:
    restow.dev/traits: countsAvailable, countsUpdated
spec:
  target:
    apiVersion: argoproj.io/v1alpha1
    kind: Rollout
  customizations:
    replicaResource: &script
      luaScript: |
        local members = require("restow.members")
        local pods = require("restow.pods")
        local values = require("restow.values")
        local workload = require("restow.workload")

        local COUNTERS = { "replicas", "readyReplicas", "availableReplicas", "updatedReplicas", "HPAReplicas" }
        local SERVICES = {
          "canary.stableService", "canary.canaryService",
          "canary.pingPong.pingService", "canary.pingPong.pongService",
          "blueGreen.activeService", "blueGreen.previewService",
        }
        local ANALYSES = {
          "canary.analysis", "blueGreen.prePromotionAnalysis", "blueGreen.postPromotionAnalysis",
        }

        GetReplicas = workload.replicas
        ReviseReplica = workload.revise

        function ReflectStatus(obj)
          local labels = { "phase", "message", "selector", "currentPodHash", "conditions" }
          return workload.reflect(obj, COUNTERS, labels)
        end

        function AggregateStatus(obj, items)
          obj = workload.aggregate(obj, items, COUNTERS, { "selector", "currentPodHash" })
          local worst = members.worst(items, "phase", { "Degraded", "Progressing", "Paused", "Healthy" })
          local waiting = #members.each(items, "phase") < #(items or {}) and worst.phase ~= "Degraded"
          obj.status.phase = waiting and "Progressing" or worst.phase
          obj.status.message = worst.message
          obj.status.observedGeneration = tostring(obj.status.observedGeneration) -- text, in this API
          return obj
        end

        -- A canary that waits at a step is serving, so failover must leave it alone.
        function InterpretHealth(obj)
          return workload.is_observed(obj)
            and values.among(obj.status.phase, { "Healthy", "Paused" })
            and values.number(obj, "status.availableReplicas") >= values.number(obj, "spec.replicas", 1)
        end

        function GetDependencies(obj)
          local found, strategy = workload.dependencies(obj), values.table(obj, "spec.strategy")
          local source = values.table(obj, "spec.workloadRef")
          pods.refer(found, obj, source.kind, source.name, source.apiVersion)
          for _, path in ipairs(SERVICES) do
            pods.refer(found, obj, "Service", values.get(strategy, path))
          end
          local templates = {}
          for _, path in ipairs(ANALYSES) do
            values.append(templates, values.get(strategy, path .. ".templates"))
          end
          for _, step in ipairs(values.table(strategy, "canary.steps")) do
            values.append(templates, values.get(step, "analysis.templates"))
          end
          for _, template in ipairs(templates) do
            if not template.clusterScope then
              pods.refer(found, obj, "AnalysisTemplate", template.templateName, obj.apiVersion)
            end
          end
          return found
        end
    replicaRevision: *script
    statusReflection: *script
    statusAggregation: *script
    healthInterpretation: *script
    dependencyInterpretation: *script
