apiVersion: config.karmada.io/v1alpha1
kind: ResourceInterpreterCustomization
metadata:
  name: sidecarset.v1alpha1.apps.kruise.io
  annotations:
    restow.dev/traits: indivisible=false
spec:
  target:
    apiVersion: apps.kruise.io/v1alpha1
    kind: SidecarSet
  customizations:
    replicaResource: &script
      luaScript: |
        local kube = require("kube")
        local members = require("restow.members")
        local values = require("restow.values")

        local COUNTERS = { "matchedPods", "updatedPods", "readyPods" }

        -- It adds containers to other workloads' pods, and has none of its own.
        function GetReplicas()
          return 0
        end

        function GetDependencies(obj)
          -- The kind is cluster-scoped, so its references can be followed only within spec.namespace.
          local namespace = values.get(obj, "spec.namespace") or values.get(obj, "metadata.namespace")
          if not namespace then
            return {}
          end
          local fields = { "containers", "initContainers", "volumes", "imagePullSecrets" }
          return kube.getPodDependencies({ spec = values.pick(obj.spec or {}, fields) }, namespace) or {}
        end

        function ReflectStatus(obj)
          return obj.status and members.sums({ obj }, COUNTERS) or {}
        end

        function AggregateStatus(obj, items)
          obj.status = members.sums(items, COUNTERS)
          return members.status_only(obj)
        end

        function InterpretHealth(obj)
          return obj.status ~= nil
            and values.number(obj.status, "updatedPods") >= values.number(obj.status, "matchedPods")
        end
    statusReflection: *script
    statusAggregation: *script
    healthInterpretation: *script
    dependencyInterpretation: *script
