-- While a conversation is leased it is due at the lease's end, so "due" is the only condition.
if not holds_lease(a) then
  local due = redis.call('ZSCORE', a.due, a.id)
  if not due or tonumber(due) > now then return false end
  if redis.call('EXISTS', a.lease) == 1 then
    -- A holder in this very process is alive: something only kept it from renewing.
    for _, token in ipairs(a.neighbours) do
      if holds_lease({lease = a.lease, token = token}) then return false end
    end
    -- After an outage every lease looks abandoned. Its holder gets time to come back with its result.
    local pulse = redis.call('HMGET', a.pulse, 'last', 'since')
    if not pulse[1] or now - pulse[1] > a.gap or now - pulse[2] < a.grace then return false end
  end
  redis.call('HSET', a.lease, 'token', a.token, 'number', 0)
end
redis.call('ZADD', a.due, now + a.seconds, a.id)
-- For one that is set aside, the answer is the time alone.
if redis.call('HEXISTS', a.quarantined, a.id) == 1 then return stamp end
-- The events that the caller has folded before are still the journal's, unless Redis lost or replaced them.
local last = redis.call('LINDEX', a.journal, a.read - 1)
local known = last and tonumber(last:match('"at":([%d.]+)')) == a.last_at
return {known and 1 or 0, snapshot(known and a.read or 0)}
