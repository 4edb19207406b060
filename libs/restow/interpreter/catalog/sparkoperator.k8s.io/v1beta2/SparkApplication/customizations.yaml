apiVersion: config.karmada.io/v1alpha1
kind: ResourceInterpreterCustomization
metadata:
  name: sparkapplication.v1beta2.sparkoperator.k8s.io
  annotations:
    restow.dev/traits: runsToCompletion, indivisible
spec:
  target:
    apiVersion: sparkoperator.k8s.io/v1beta2
    kind: SparkApplication
  customizations:
    componentResource: &script
      luaScript: |
        local members = require("restow.members")
        local pods = require("restow.pods")
        local values = require("restow.values")

        local BAD = { "FAILED", "SUBMISSION_FAILED", "FAILING", "UNKNOWN" }
        local OTHER = { "INVALIDATING", "PENDING_RERUN", "SUBMITTED", "RUNNING", "SUCCEEDING", "COMPLETED" }
        local LEAST_OVERHEAD = 384

        -- Spark asks for the heap and an overhead, which is larger for what does not run on the JVM.
        local function mebibytes(spec, role)
          local heap = pods.mebibytes(role.memory or "1g", "m")
          if role.memoryOverhead then
            return heap + pods.mebibytes(role.memoryOverhead, "m")
          end
          local usual = values.among(spec.type, { "Python", "R" }) and 0.4 or 0.1
          return heap + math.max(heap * values.number(spec, "memoryOverheadFactor", usual), LEAST_OVERHEAD)
        end

        local function component(spec, name, replicas)
          local role = spec[name] or {}
          local requests = {
            cpu = tostring(role.coreRequest or role.cores or 1),
            memory = string.format("%.1fMi", mebibytes(spec, role)),
          }
          if values.get(role, "gpu.name") then
            requests[role.gpu.name] = tostring(role.gpu.quantity or 0)
          end
          local template = pods.template(values.merged({ nodeSelector = spec.nodeSelector }, role), requests)
          local result = pods.component(name, replicas, template)
          result.replicaRequirements.resourceRequest = requests
          result.replicaRequirements.podTemplate = values.copy(template)
          return result
        end

        local function totals(items)
          local order = values.append(values.append({}, BAD), OTHER)
          return values.merged(members.sums(items, { "executionAttempts", "submissionAttempts" }), {
            applicationState = members.worst(items, "applicationState.state", order).applicationState,
            executorState = members.combined(items, "executorState"),
            lastSubmissionAttemptTime = members.greatest(items, "lastSubmissionAttemptTime"),
            terminationTime = members.greatest(items, "terminationTime"),
          })
        end

        ReflectStatus = members.reflect

        function GetComponents(obj)
          local executors = values.number(obj, "spec.executor.instances", 1)
          local dynamic = values.table(obj, "spec.dynamicAllocation")
          if dynamic.enabled then
            executors = math.max(executors, dynamic.initialExecutors or 0, dynamic.minExecutors or 0)
          end
          return { component(obj.spec, "driver", 1), component(obj.spec, "executor", executors) }
        end

        function AggregateStatus(obj, items)
          return members.aggregate(obj, items, totals)
        end

        function InterpretHealth(obj)
          local state = values.get(obj, "status.applicationState.state")
          return state ~= nil and not values.among(state, BAD)
        end
    statusReflection: *script
    statusAggregation: *script
    healthInterpretation: *script
