-- The Ray cluster that a RayCluster, a RayJob and a RayService each describe.

local pods = require("restow.pods")
local values = require("restow.values")
local ray = {}

function ray.workers(cluster)
  return values.table(cluster, "workerGroupSpecs")
end

function ray.templates(cluster)
  local templates = { (values.get(cluster, "headGroupSpec.template")) }
  for _, group in ipairs(ray.workers(cluster)) do
    templates[#templates + 1] = group.template
  end
  return templates
end

-- The operator keeps a group's replicas within its bounds, and each replica has a pod on each host.
function ray.pods(group)
  if group.suspend then
    return 0
  end
  local replicas, least = values.number(group, "replicas"), values.number(group, "minReplicas")
  replicas = replicas < least and least or math.min(replicas, values.number(group, "maxReplicas", replicas))
  return replicas * values.number(group, "numOfHosts", 1)
end

function ray.traits(obj)
  return { suspended = values.get(obj, "spec.suspend") == true }
end

function ray.components(cluster, is_suspended)
  local components = {}
  if values.get(cluster, "headGroupSpec") then
    components[1] = pods.component("ray-head", 1, cluster.headGroupSpec.template)
  end
  for index, group in ipairs(ray.workers(cluster)) do
    local name = group.groupName or "worker-" .. index
    components[#components + 1] = pods.component(name, ray.pods(group), group.template)
  end
  return pods.unless(is_suspended or values.get(cluster, "suspend"), components)
end

return ray
