-- Returns true when the conversation is due at once.
if not holds_lease(a) then return false end
local due = a['until']
if tonumber(redis.call('HGET', a.lease, 'wanted') or 0) > a.read then due = now end
redis.call('DEL', a.lease)
if not due then
  redis.call('ZREM', a.due, a.id)
  return false
end
redis.call('ZADD', a.due, math.max(due, now), a.id)
return due <= now
