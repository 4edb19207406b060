apiVersion: config.karmada.io/v1alpha1
kind: ResourceInterpreterCustomization
metadata:
  name: rayjob.v1.ray.io
  annotations:
    restow.dev/traits: runsToCompletion, indivisible
spec:
  target:
    apiVersion: ray.io/v1
    kind: RayJob
  customizations:
    componentResource: &script
      luaScript: |
        local members = require("restow.members")
        local pods = require("restow.pods")
        local ray = require("restow.ray")
        local values = require("restow.values")

        local JOB = { "FAILED", "STOPPED", "PENDING", "RUNNING", "SUCCEEDED" }
        local DEPLOYMENT = {
          "Failed", "ValidationFailed", "Retrying", "Suspending", "Suspended",
          "Initializing", "Waiting", "Running", "Complete",
        }

        local function totals(items)
          local worst = members.worst(items, "jobDeploymentStatus", DEPLOYMENT)
          local status = values.pick(worst, { "jobDeploymentStatus", "reason", "message" })
          status.jobStatus = members.worst(items, "jobStatus", JOB).jobStatus
          return status
        end

        function GetComponents(obj)
          return ray.components(values.get(obj, "spec.rayClusterSpec"))
        end

        function GetDependencies(obj)
          local templates = ray.templates(values.get(obj, "spec.rayClusterSpec"))
          templates[#templates + 1] = values.get(obj, "spec.submitterPodTemplate")
          return pods.dependencies(obj, templates)
        end

        function AggregateStatus(obj, items)
          return members.status_only(members.aggregate(obj, items, totals))
        end

        function InterpretHealth(obj)
          return values.among(values.get(obj, "status.jobDeploymentStatus"), { "Running", "Complete" })
            and not values.among(obj.status.jobStatus, { "FAILED", "STOPPED" })
        end
    statusAggregation: *script
    healthInterpretation: *script
    dependencyInterpretation: *script
