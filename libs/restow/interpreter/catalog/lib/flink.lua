-- The settings of a FlinkDeployment.

local values = require("restow.values")
local flink = {}

-- A key of flinkConfiguration may be written with dots, or as nested maps.
function flink.setting(spec, name)
  local configuration = values.table(spec, "flinkConfiguration")
  return configuration[name] or values.get(configuration, name)
end

-- The operator takes the whole cluster down with a suspended job.
function flink.is_suspended(spec)
  return values.get(spec, "job.state") == "suspended"
end

return flink
