apiVersion: config.karmada.io/v1alpha1
kind: ResourceInterpreterCustomization
metadata:
  name: mpijob.v2beta1.kubeflow.org
  annotations:
    restow.dev/traits: runsToCompletion, indivisible
    restow.dev/traits-script: &traits |
      local training = require("restow.training")

      GetTraits = training.traits
      InterpretProgress = training.progress
    restow.dev/progress-script: *traits
spec:
  target:
    apiVersion: kubeflow.org/v2beta1
    kind: MPIJob
  customizations:
    componentResource: &script
      luaScript: |
        local members = require("restow.members")
        local pods = require("restow.pods")
        local training = require("restow.training")
        local values = require("restow.values")

        local TYPES = { "Created", "Running", "Restarting", "Suspended", "Succeeded", "Failed" }

        local function roles(obj)
          return values.table(obj, "spec.mpiReplicaSpecs")
        end

        local function totals(items)
          local status = training.totals(items)
          local ended = training.outcome(items) ~= "Running"
          for _, name in ipairs(TYPES) do
            if ended or name ~= "Succeeded" then
              values.append(status.conditions, { training.latest(items, name) })
            end
          end
          for role, counts in pairs(status.replicaStatuses) do
            status.replicaStatuses[role] = values.merged({ active = 0, succeeded = 0, failed = 0 }, counts)
          end
          status.completionTime = ended and members.greatest(items, "completionTime") or nil
          return status
        end

        ReflectStatus = members.reflect
        InterpretHealth = training.is_healthy

        function GetComponents(obj)
          local components = {}
          for _, name in ipairs({ "Launcher", "Worker" }) do
            local role = roles(obj)[name] or {}
            if role.template then
              local replicas = values.number(role, "replicas", name == "Launcher" and 1 or 0)
              components[#components + 1] = pods.component(name, replicas, role.template)
            end
          end
          return pods.unless(training.is_suspended(obj), components)
        end

        function GetDependencies(obj)
          return training.dependencies(obj, roles(obj))
        end

        function AggregateStatus(obj, items)
          return members.aggregate(obj, items, totals)
        end
    statusReflection: *script
    statusAggregation: *script
    healthInterpretation: *script
    dependencyInterpretation: *script
