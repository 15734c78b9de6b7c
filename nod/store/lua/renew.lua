for _, held in ipairs(a.leases) do
  if holds_lease(held) then redis.call('ZADD', held.due, now + held.seconds, held.id) end
end
return true
