-- The tables of a script. Those of its input are filled when it first looks into them, so a
-- call costs what the script touches, and the rest goes back as it came.

local entries_of = ...
local next, pcall, rawset, setmetatable, sort, type = next, pcall, rawset, setmetatable, table.sort, type
local tables = {}

local unread = {} -- the number of the input that each stands for
local deferred = {}

function tables.input(number)
  local placeholder = setmetatable({}, deferred)
  unread[placeholder] = number
  return placeholder
end

function tables.forget_input()
  unread = {}
end

function tables.unread(value)
  return unread[value]
end

-- Anything that gets at a table past its metatable must call this first.
local function filled(target)
  if unread[target] then
    -- Keys and plain values up to position `last`, then keys and the numbers of inner tables.
    local entries = { pcall(entries_of, unread[target]) }
    local done, last = entries[1], entries[2]
    if not done then
      error("not enough memory", 0)
    end
    unread[target] = nil
    setmetatable(target, nil)
    for index = 3, #entries, 2 do
      local value = entries[index + 1]
      target[entries[index]] = index > last + 2 and tables.input(value) or value
    end
  end
  return target
end

function tables.filling(original)
  return function(target, ...)
    return original(filled(target), ...)
  end
end

function deferred.__index(target, key)
  return filled(target)[key]
end
function deferred.__newindex(target, key, value)
  filled(target)[key] = value
end
deferred.__len = tables.filling(rawlen)
deferred.__ipairs = tables.filling(ipairs)

-- For each table that a script began as {}: when each of its named fields was first set.
local ranks, last_rank = setmetatable({}, { __mode = "k" }), 0 -- weak: scripts can make any number
local remembering = {
  __newindex = function(target, key, value)
    rawset(target, key, value)
    if type(key) == "string" then
      local rank = ranks[target] or {}
      last_rank = last_rank + 1
      ranks[target], rank[key] = rank, rank[key] or last_rank
    end
  end,
}

function tables.new()
  return setmetatable({}, remembering)
end

local function before(a, b)
  local kind, other = type(a), type(b)
  if kind ~= other then
    return kind < other
  end
  return (kind == "string" or kind == "number") and a < b
end

-- In the order of insertion, as in Karmada, where that is known, and else sorted. Lua's own
-- order differs from one process to the next, so a status built in it would flap.
function tables.pairs(source)
  if type(source) ~= "table" then
    error("bad argument #1 to 'pairs' (table expected, got " .. type(source) .. ")", 2)
  end
  local keys, count, rank, named, listed = {}, 0, ranks[source], true, true
  for key in next, filled(source) do
    count = count + 1
    keys[count], named, listed = key, named and type(key) == "string", listed and key == count
  end
  if count > 1 and not listed then
    sort(keys, rank and function(a, b)
      local first, second = rank[a] or 0, rank[b] or 0
      return first < second or first == second and before(a, b)
    end or not named and before or nil)
  end
  local index = 0
  return function()
    repeat
      index = index + 1
    until index > count or source[keys[index]] ~= nil
    return keys[index], source[keys[index]]
  end
end

return tables
