-- Notes that this process lives, and returns the conversations that have been due for longest, unless jobs are waiting already.
local function beat(pulse, gap)
  local last = redis.call('HGET', pulse, 'last')
  if not last or now - last > gap then redis.call('HSET', pulse, 'since', stamp) end
  redis.call('HSET', pulse, 'last', stamp)
end
beat(a.pulse, a.gap)
beat(a.side_pulse, a.side_gap)
redis.call('ZADD', a.alive, stamp, a.process)
redis.call('SET', a.loaded, a.digest, 'EX', 10)
redis.call('ZREMRANGEBYSCORE', a.alive, '-inf', now - 10)
if redis.call('LLEN', a.queue) > 0 then return {} end
return redis.call('ZRANGEBYSCORE', a.due, '-inf', now, 'LIMIT', 0, a.batch)
