apiVersion: config.karmada.io/v1alpha1
kind: ResourceInterpreterCustomization
metadata:
  name: raycluster.v1.ray.io
  annotations:
    restow.dev/traits: indivisible
    restow.dev/traits-script: |
      GetTraits = require("restow.ray").traits
spec:
  target:
    apiVersion: ray.io/v1
    kind: RayCluster
  customizations:
    componentResource: &script
      luaScript: |
        local kube = require("kube")
        local members = require("restow.members")
        local pods = require("restow.pods")
        local ray = require("restow.ray")
        local values = require("restow.values")

        local COUNTERS = {
          "readyWorkerReplicas", "availableWorkerReplicas", "desiredWorkerReplicas",
          "minWorkerReplicas", "maxWorkerReplicas",
        }

        local function totals(items)
          local status = members.sums(items, COUNTERS)
          for _, field in ipairs({ "desiredCPU", "desiredMemory", "desiredGPU", "desiredTPU" }) do
            for _, quantity in ipairs(members.each(items, field)) do
              status[field] = kube.resourceAdd(status[field], tostring(quantity))
            end
          end
          for _, field in ipairs({ "head", "endpoints", "state", "stateTransitionTimes" }) do
            status[field] = members.each(items, field)[1]
          end
          -- The API's default for no upper bound is the largest int32, so a sum could overflow.
          status.maxWorkerReplicas = math.min(status.maxWorkerReplicas, 2147483647)
          status.conditions = members.joined(items, "conditions")
          status.lastUpdateTime = members.greatest(items, "lastUpdateTime")
          return status
        end

        function GetComponents(obj)
          return ray.components(obj.spec)
        end

        function GetDependencies(obj)
          return pods.dependencies(obj, ray.templates(obj.spec))
        end

        function AggregateStatus(obj, items)
          return members.status_only(members.aggregate(obj, items, totals))
        end

        function InterpretHealth(obj)
          local function is(name)
            return values.condition(obj.status, name) ~= nil
          end
          if values.get(obj, "spec.suspend") then
            return is("RayClusterSuspended") or values.get(obj, "status.state") == "suspended"
          end
          return is("HeadPodReady") and is("RayClusterProvisioned")
            and not (is("ReplicaFailure") or is("RayClusterReplicaFailure"))
        end
    statusAggregation: *script
    healthInterpretation: *script
    dependencyInterpretation: *script
