-- Put in front of every other script. ARGV[1] is a JSON object that holds the script's key names and
-- options; any further arguments are events.
local a = cjson.decode(ARGV[1])
local time = redis.call('TIME')
local now = tonumber(time[1]) + tonumber(time[2]) / 1e6
local stamp = string.format('%.4f', now)

local function holds_lease(holder)
  return redis.call('HGET', holder.lease, 'token') == holder.token
end

-- A freeze holds from when it is asked for, since verifying who asked may take as long as an outage of Slack.
local function frozen_by(freeze)
  return redis.call('GET', freeze[1]) or redis.call('ZRANGEBYSCORE', freeze[2], now, '+inf', 'LIMIT', 0, 1)[1] or ''
end

-- A stop or a freeze may have been said in an outage. Changes wait a while for a bot to return and read the history.
local function catching_up(hearing)
  local heard, held_until = unpack(redis.call('HMGET', hearing.key, 'last', 'held_until'))
  if now < tonumber(held_until or 0) then return true end
  if not heard or now - heard <= hearing.gap then return false end
  local beat, since = unpack(redis.call('HMGET', hearing.pulse, 'last', 'since'))
  local back = beat and now - beat <= hearing.pulse_gap and tonumber(since) or now
  return back > tonumber(heard) and now < back + hearing.hold
end

-- All that a lease's holder plans by, given how many events it has read.
local function snapshot(read)
  local spent = redis.call('HMGET', a.spent, 'steps', 'tokens')
  return {stamp, frozen_by(a.freeze), catching_up(a.hearing) and 1 or 0, spent[1] or 0, spent[2] or 0,
    redis.call('ZRANGEBYSCORE', a.pauses, now, '+inf', 'WITHSCORES'), redis.call('LRANGE', a.journal, read, -1)}
end

local function run_commands()
  for _, command in ipairs(a.commands) do
    if command[1] == 'IF_HELD_BY' then -- a conversation; the rest is a command on a lock
      local holder = redis.call('GET', command[4])
      if holder and cjson.decode(holder).conversation == command[2] then redis.call(unpack(command, 3)) end
    elseif command[1] == 'STAMPED' then -- The value begins with its events' time, however long ago they were made.
      command[#command] = stamp .. command[#command]
      redis.call(unpack(command, 2))
    elseif command[1] ~= 'KEEP_FOR' then
      redis.call(unpack(command))
    elseif redis.call('TTL', command[2]) < tonumber(command[3]) then -- an EXPIRE that never shortens
      redis.call('EXPIRE', command[2], command[3])
    end
  end
end
