-- The first message stored under a name wins. This needs no lease: Slack cannot be fenced, so a bot that
-- froze may have posted, and its message must be on record to be kept or deleted.
if redis.call('EXISTS', a.journal) == 0 then return a.sent end
redis.call('HSETNX', a.delivery, a.field, a.sent)
local winner = redis.call('HGET', a.delivery, a.field)
if cjson.decode(winner).ts ~= a.ts then
  redis.call('HSET', a.delivery, a.double, a.sent)
else
  for key, value in pairs(a.threads) do
    redis.call('SET', key, value, 'NX')
    redis.call('SADD', a.owned_keys, key)
  end
end
return winner
