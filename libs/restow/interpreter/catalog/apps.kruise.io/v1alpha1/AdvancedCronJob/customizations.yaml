apiVersion: config.karmada.io/v1alpha1
kind: ResourceInterpreterCustomization
metadata:
  name: advancedcronjob.v1alpha1.apps.kruise.io
  annotations:
    restow.dev/traits: startsJobs
spec:
  target:
    apiVersion: apps.kruise.io/v1alpha1
    kind: AdvancedCronJob
  customizations:
    statusAggregation: &script
      luaScript: |
        local members = require("restow.members")
        local values = require("restow.values")
        local workload = require("restow.workload")

        function AggregateStatus(obj, items)
          obj.status = {
            type = members.last(items, "type") or "",
            active = members.joined(items, "active"),
            lastScheduleTime = members.greatest(items, "lastScheduleTime"),
          }
          return obj
        end

        function GetDependencies(obj)
          local job = values.get(obj, "spec.template.jobTemplate")
            or values.get(obj, "spec.template.broadcastJobTemplate")
          return workload.dependencies({ metadata = obj.metadata, spec = values.get(job, "spec") })
        end
    dependencyInterpretation: *script
