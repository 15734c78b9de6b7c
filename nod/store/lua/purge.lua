-- With a.read, this is retention: only if nothing has happened since, and Slack has been told everything.
if a.read and (redis.call('LLEN', a.journal) ~= a.read or redis.call('ZSCORE', a.bot_due, a.id)) then return false end
-- Deleting comes first: a full Redis lets a script write only once it has changed something.
local existed = redis.call('DEL', a.journal)
for _, key in ipairs(redis.call('SMEMBERS', a.owned_keys)) do redis.call('DEL', key) end
for _, digest in ipairs(redis.call('SMEMBERS', a.prompts)) do
  local users = a.prompt_users .. digest
  if redis.call('SREM', users, a.id) == 1 and redis.call('EXISTS', users) == 0 then
    redis.call('DEL', a.prompt .. digest)
  end
end
redis.call('DEL', a.prompts, a.owned_keys, unpack(a.others))
redis.call('ZADD', a.removed, now, a.id)
redis.call('ZREMRANGEBYSCORE', a.removed, '-inf', now - a.remember)
run_commands()
return existed == 1
