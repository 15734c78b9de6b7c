-- The calls that wait for locks, as a JSON array. Any that has stopped looking, is gone or is set aside is dropped.
local waiters = {}
for _, stored in ipairs(redis.call('HVALS', a.waiters)) do
  local waiter = cjson.decode(stored)
  local id = waiter.call.conversation
  local attended = redis.call('EXISTS', a.journal .. id) == 1 and redis.call('HEXISTS', a.quarantined, id) == 0
  if attended and waiter['until'] > now then
    table.insert(waiters, stored)
  else
    redis.call('HDEL', a.waiters, id)
  end
end
return '[' .. table.concat(waiters, ',') .. ']'
