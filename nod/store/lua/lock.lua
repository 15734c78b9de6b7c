-- Reads a lock. If its holder's conversation is gone or set aside, or is back, the lock first comes to say so.
local stored = redis.call('GET', a.lock)
if not stored then return '' end
local holder = cjson.decode(stored)
if holder.status == 'unknown' then return stored end
local status = 'started'
if redis.call('EXISTS', a.journal .. holder.conversation) == 0 then
  status = 'unknown'
elseif redis.call('HEXISTS', a.quarantined, holder.conversation) == 1 then
  status = 'set_aside'
end
if status ~= holder.status then -- A guard compares the text, so the rest of it must stay as it is.
  stored = stored:gsub('"status":"' .. holder.status .. '"', '"status":"' .. status .. '"', 1)
  redis.call('SET', a.lock, stored)
end
return stored
