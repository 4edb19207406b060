apiVersion: config.karmada.io/v1alpha1
kind: ResourceInterpreterCustomization
metadata:
  name: workflow.v1alpha1.argoproj.io
  annotations:
    restow.dev/traits: runsToCompletion, indivisible
    restow.dev/ttl-fields: >-
      spec.ttlStrategy.secondsAfterCompletion, spec.ttlStrategy.secondsAfterSuccess,
      spec.ttlStrategy.secondsAfterFailure
    restow.dev/traits-script: &traits |
      local values = require("restow.values")

      function GetTraits(obj)
        return { suspended = values.get(obj, "spec.suspend") == true }
      end

      function InterpretProgress(obj)
        local phase, ttl = values.get(obj, "status.phase") or "", values.table(obj, "spec.ttlStrategy")
        if values.among(phase, { "Succeeded", "Failed", "Error" }) then
          local by_outcome = { Succeeded = ttl.secondsAfterSuccess, Failed = ttl.secondsAfterFailure }
          return "Finished", by_outcome[phase] or ttl.secondsAfterCompletion
        end
        local has_steps = next(values.table(obj, "status.nodes")) ~= nil
        local has_started = has_steps or not values.among(phase, { "", "Pending" })
        return has_started and "Started" or "NotStarted", ttl.secondsAfterCompletion
      end
    restow.dev/progress-script: *traits
spec:
  target:
    apiVersion: argoproj.io/v1alpha1
    kind: Workflow
  customizations:
    replicaResource: &script
      luaScript: |
        local pods = require("restow.pods")
        local values = require("restow.values")

        -- A pod template for each step that runs a pod.
        local function steps(spec)
          local templates = {}
          for _, step in ipairs(spec.templates or {}) do
            local containers = { step.container or step.script }
            values.append(containers, values.get(step, "containerSet.containers"))
            if #containers > 0 then
              local own = values.pick(step, { "initContainers", "volumes", "serviceAccountName" })
              own.containers = values.append(containers, step.sidecars)
              templates[#templates + 1] = { spec = own }
            end
          end
          return templates
        end

        function GetReplicas(obj)
          local spec = obj.spec or {}
          local templates = values.append({ pods.template(spec, {}) }, steps(spec))
          local limit = values.number(spec, "parallelism", 1)
          return math.max(limit, 1), pods.requirements(pods.largest(templates))
        end

        -- Without a parallelism it counts as 1 but has no limit, so it must not be given one.
        function ReviseReplica(obj, replicas)
          if replicas ~= GetReplicas(obj) then
            obj.spec.parallelism = replicas
          end
          return obj
        end

        -- The kind has no status subresource: an update without the status would start it again.
        function Retain(desired, observed)
          desired.status = observed.status
          if values.get(observed, "spec.suspend") ~= nil then
            desired.spec.suspend = observed.spec.suspend
          end
          return desired
        end

        function InterpretHealth(obj)
          return values.among(values.get(obj, "status.phase"), { "Pending", "Running", "Succeeded" })
        end

        function GetDependencies(obj)
          local spec = obj.spec or {}
          local shared = values.pick(spec, { "volumes", "serviceAccountName", "imagePullSecrets" })
          local found = pods.dependencies(obj, values.append({ { spec = shared } }, steps(spec)))
          local fixed = {}
          for _, dependency in ipairs(found) do
            if not string.find(dependency.name, "{{", 1, true) then -- named only when the step runs
              fixed[#fixed + 1] = dependency
            end
          end
          return fixed
        end
    replicaRevision: *script
    retention: *script
    healthInterpretation: *script
    dependencyInterpretation: *script
