if not holds_lease() then return false end
redis.call('ZADD', a.due, now + a.seconds, a.id)
return true
