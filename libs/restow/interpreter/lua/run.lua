-- Run one function of one script with fresh globals, and say where it failed.

local encode, tables, new_globals, module_source, is_late, cpu_seconds = ...
local find, gsub, sub = string.find, string.gsub, string.sub
local text_methods = getmetatable("")

local MAX_CHUNKS = 512
local MAX_KEPT_BYTES = 2 ^ 23
local chunks, kept, kept_bytes, modules, running = {}, 0, 0, {}, {}

local function compile(source)
  if not chunks[source] then
    local chunk, cause = load(source, "=script", "t")
    if not chunk then
      error(cause, 0)
    end
    if kept >= MAX_CHUNKS or kept_bytes >= MAX_KEPT_BYTES then
      chunks, kept, kept_bytes = {}, 0, 0
    end
    chunks[source], kept, kept_bytes = chunk, kept + 1, kept_bytes + #source
  end
  return chunks[source]
end

local function execute(chunk, globals)
  running[chunk] = true
  debug.setupvalue(chunk, 1, globals)
  local result = chunk()
  return result
end

local function load_module(name, globals)
  if not modules[name] then
    local done, source = pcall(module_source, tostring(name))
    if not (done and source) then
      error("there is no module named " .. tostring(name), 0)
    end
    modules[name] = assert(load(source, "=" .. name, "t"))
  end
  return execute(modules[name], globals)
end

local function with_line(cause)
  cause = gsub(tostring(cause), "^sandbox%.%a+:%d+: ", "")
  if find(cause, "^script:%d+:") then
    return "line " .. sub(cause, #"script:" + 1)
  end
  for level = 2, 200 do
    local frame = debug.getinfo(level, "Sl")
    if frame and frame.source == "=script" then
      return "line " .. frame.currentline .. ": " .. cause
    end
  end
  return cause
end

local function invoke(call, source, name, check_only)
  local globals = new_globals(call, load_module)
  text_methods.__index = globals.string
  execute(compile(source), globals)
  if type(globals[name]) ~= "function" then
    error("the script defines no function " .. name, 0)
  end
  if check_only then
    return "[null,null,false]"
  end
  local given = tables.input(0)
  local status = name == "ReflectStatus" and given[1].status
  local first, second = globals[name](given[1], given[2])
  local estimates = name == "GetReplicas" or name == "GetComponents"
  local has_two = name == "GetReplicas" or name == "InterpretProgress"
  local values = { first, has_two and second or nil, first == status }
  return encode(values, 3, estimates and call.marks)
end

-- Returns "OUTCOME:RESULTS OR ERROR", and whether a second run would agree.
return function(source, name, check_only)
  local call, overran = { marks = {}, repeatable = true }, nil
  local function check_time()
    local done, late = pcall(is_late)
    if done and late then
      overran = overran or with_line("ran for more than " .. cpu_seconds .. " s")
      error(overran, 0)
    end
  end

  debug.sethook(check_time, "", 10000)
  local done, text = xpcall(invoke, with_line, call, source, name, check_only)
  debug.sethook()
  tables.forget_input()
  text_methods.__index = string
  for chunk in next, running do -- or they would keep this call's memory
    debug.setupvalue(chunk, 1, nil)
    running[chunk] = nil
  end
  if overran then
    return "overran:" .. overran, call.repeatable
  elseif done then
    return "returned:" .. text, call.repeatable
  end
  return (text == "not enough memory" and "out of memory:" or "failed:") .. text, call.repeatable
end
