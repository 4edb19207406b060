-- The globals of a script: Lua 5.1's safe functions as Karmada has them, and the kube module.

local encode, tables, call_kube = ...
local format, gsub = string.format, string.gsub

local function copy(source)
  local result = {}
  for key, value in next, source do
    result[key] = value
  end
  return result
end

local function text(value)
  if type(value) == "number" and value % 1 == 0 and math.abs(value) < 2 ^ 63 then
    return format("%.0f", value)
  end
  return tostring(value)
end

local strings, lists, maths = copy(string), {}, copy(math)

strings.dump, strings.gfind = nil, string.gmatch
function strings.format(pattern, ...) -- Karmada's is Go's, which has %v
  return format(gsub(pattern, "%%.", { ["%v"] = "%s" }), ...)
end

for _, name in ipairs({ "concat", "insert", "remove", "sort", "unpack" }) do
  lists[name] = tables.filling(table[name])
end
lists.pack, lists.getn = table.pack, tables.filling(rawlen)
function lists.maxn(list)
  local largest = 0
  for key in tables.pairs(list) do
    largest = type(key) == "number" and key > largest and key or largest
  end
  return largest
end

maths.mod = math.fmod
function maths.log10(value)
  return math.log(value, 10)
end

local base = {
  _VERSION = "Lua 5.1",
  _new_table = tables.new,
  _pack = table.pack,
  next = tables.filling(next),
  pairs = tables.pairs,
  print = function() end,
  tostring = text,
  unpack = lists.unpack,
}
for name in ("assert error ipairs pcall select tonumber type xpcall"):gmatch("%a+") do
  base[name] = _G[name]
end

local function kube_module(call)
  local kube, calls = {}, 0
  local names = { "resourceAdd", "getResourceQuantity", "accuratePodRequirements", "getPodDependencies" }
  for _, name in ipairs(names) do
    kube[name] = function(...)
      local done, result, cause, is_table = pcall(call_kube, name, encode({ ... }, select("#", ...)))
      if cause or not done then
        error("kube." .. name .. ": " .. (cause or "cannot read its arguments"), 0)
      end
      result = is_table and tables.input(result) or result
      if name == "accuratePodRequirements" then
        calls = calls + 1
        call.marks[result or false] = calls
      end
      return result
    end
  end
  return kube
end

-- Everything that a script can change is a copy. `call` learns what the script has used.
return function(call, load_module)
  local function varying(original)
    return function(...)
      call.repeatable = false
      return original(...)
    end
  end

  local globals, loaded = copy(base), {}
  globals._G, globals.string, globals.table = globals, copy(strings), copy(lists)
  globals.math = copy(maths)
  globals.math.random = varying(math.random)
  globals.os = { time = varying(os.time), date = varying(os.date) }
  globals.package = { loaded = loaded, preload = {} }
  function globals.require(name)
    if loaded[name] == nil then
      local own = globals.package.preload[name]
      loaded[name] = own and own(name)
        or name == "kube" and kube_module(call)
        or (name == "string" or name == "table" or name == "math" or name == "os") and globals[name]
        or load_module(name, globals)
    end
    return loaded[name]
  end
  return globals
end
