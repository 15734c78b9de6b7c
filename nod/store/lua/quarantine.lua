-- With a cause, sets a conversation aside; without one, brings it back. True if that changed anything.
if a.cause then
  if redis.call('EXISTS', a.journal) == 0 or redis.call('HSETNX', a.quarantined, a.id, a.cause) == 0 then return false end
elseif redis.call('HDEL', a.quarantined, a.id) == 0 then
  return false
end
redis.call('DEL', a.told)
for _, side in ipairs(a.wake) do
  -- Whoever holds a lease has not seen this, however much of the journal it has read.
  if redis.call('EXISTS', side.lease) == 1 then
    redis.call('HSET', side.lease, 'wanted', '1e15')
  else
    redis.call('ZADD', side.due, now, a.id)
  end
end
return true
