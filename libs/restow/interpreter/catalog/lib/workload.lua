-- Kinds that are shaped like a Deployment: spec.replicas, spec.template, and counters.

local members = require("restow.members")
local pods = require("restow.pods")
local values = require("restow.values")
local workload = {}

function workload.replicas(obj)
  return values.number(obj, "spec.replicas", 1), pods.requirements(values.get(obj, "spec.template"))
end

function workload.revise(obj, replicas)
  obj.spec = obj.spec or {}
  obj.spec.replicas = replicas
  return obj
end

function workload.dependencies(obj)
  return pods.dependencies(obj, { (values.get(obj, "spec.template")) })
end

-- `counters` add up. Of `labels`, such as a revision's name, the last member's stands.
function workload.reflect(obj, counters, labels)
  local fields = values.append(values.append({ "observedGeneration" }, counters), labels)
  return members.reflect_with_generations(obj, fields)
end

function workload.aggregate(obj, items, counters, labels)
  local status = members.sums(items, counters)
  for _, label in ipairs(labels or {}) do
    status[label] = members.last(items, label) or ""
  end
  status.observedGeneration = members.observed_generation(obj, items)
  obj.status = status
  return obj
end

function workload.is_observed(obj)
  return obj.status ~= nil
    and values.number(obj, "status.observedGeneration") == values.number(obj, "metadata.generation")
end

-- Whether all replicas are available, and updated but for those that a partition holds back.
function workload.is_rolled_out(obj, held_back)
  local wanted = values.number(obj, "spec.replicas", 1)
  local must_wait = values.number(obj, "spec.minReadySeconds") > 0
  local ready = must_wait and 0 or values.number(obj, "status.readyReplicas")
  return workload.is_observed(obj)
    and values.number(obj, "status.updatedReplicas") >= wanted - (held_back or 0)
    and values.number(obj, "status.availableReplicas", ready) >= wanted
end

return workload
