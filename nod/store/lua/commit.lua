-- Stores events with all their effects, or nothing. Each of a.entries describes one event, from ARGV[2] on.
-- The answer is the number of the guard that failed (or 0), what it found, and the sides to wake.
local function failed_guard()
  for number, guard in ipairs(a.guards) do
    local found = guard.read and redis.call(unpack(guard.read)) or ''
    found = type(found) == 'table' and table.concat(found, '\n') or tostring(found)
    if guard.read and found ~= guard.expected then return number, found end
    if guard.freeze and (frozen_by(guard.freeze) ~= '' or catching_up(guard.hearing)) then return number, '' end
    if guard.before and now >= guard.before then return number, stamp end
  end
  return 0, ''
end

local woken = {}
local function store_all()
  for number, to in ipairs(a.entries) do
    if to.opens or redis.call('EXISTS', to.journal) == 1 then
      local event = '{"v":' .. a.version .. ',"at":' .. stamp .. ',' .. ARGV[number + 1]:sub(2)
      local length = redis.call('RPUSH', to.journal, event)
      for _, side in ipairs(to.wake) do
        if redis.call('EXISTS', side.lease) == 1 then
          redis.call('HSET', side.lease, 'wanted', length)
        elseif redis.call('ZADD', side.due, 'LT', 'CH', now + to.wake_in, to.id) == 1 and to.wake_in == 0 then
          table.insert(woken, {side.name, to.id})
        end
      end
    end
  end
  run_commands()
end

-- The holder of a lease also gets every event that it has not read.
if a.lease then
  if not holds_lease(a) or redis.call('LLEN', a.journal) < a.read then return false end
  if #a.entries == 0 then return {0, '', woken, snapshot(a.read)} end
  -- A number that was seen before is a repeat after a lost reply, and gets the same answer.
  if a.number > tonumber(redis.call('HGET', a.lease, 'number')) then
    local failed = failed_guard()
    redis.call('HSET', a.lease, 'number', a.number, 'failed', failed)
    if failed == 0 then store_all() end
  end
  return {tonumber(redis.call('HGET', a.lease, 'failed')), '', woken, snapshot(a.read)}
end

local failed, found = failed_guard()
if failed > 0 then return {failed, found, woken} end
for _, to in ipairs(a.entries) do
  local version = tonumber((redis.call('LINDEX', to.journal, -1) or ''):match('^{"v":(%d+)'))
  if version and version > a.version then return version end
end
store_all()
return {0, '', woken}
