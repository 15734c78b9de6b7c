-- Put in front of every other script. ARGV[1] is a JSON object that holds the script's key names and
-- options; any further arguments are events.
local a = cjson.decode(ARGV[1])
local time = redis.call('TIME')
local now = tonumber(time[1]) + tonumber(time[2]) / 1e6
local stamp = string.format('%.4f', now)

local function holds_lease()
  return redis.call('HGET', a.lease, 'token') == a.token
end

local function run_commands()
  for _, command in ipairs(a.commands) do redis.call(unpack(command)) end
end

-- Stores the events and marks the conversation due. Returns the sides that need a job.
local function store_events()
  local length
  for i = 2, #ARGV do
    length = redis.call('RPUSH', a.journal, '{"v":' .. a.version .. ',"at":' .. stamp .. ',' .. ARGV[i]:sub(2))
  end
  local woken = {}
  for _, side in ipairs(a.wake) do
    if redis.call('EXISTS', side.lease) == 1 then
      redis.call('HSET', side.lease, 'wanted', length)
    elseif redis.call('ZADD', side.due, 'LT', 'CH', now, a.id) == 1 then
      table.insert(woken, side.name)
    end
  end
  return woken
end
