-- Notes that a bot hears Slack, and the gap if none did. One bot at a time is given the gap to read.
local first, last, reader, read_at, held_until =
  unpack(redis.call('HMGET', a.key, 'first', 'last', 'reader', 'read_at', 'held_until'))
redis.call('HSET', a.key, 'first', first or stamp, 'last', stamp)
if last and (a.interrupted or now - last > a.gap) then
  redis.call('HSETNX', a.key, 'since', string.format('%.4f', math.max(first, last - a.margin)))
  redis.call('HSET', a.key, 'ended', stamp)
  -- A hold is not prolonged, or a socket that keeps dropping would stop every change.
  if now >= tonumber(held_until or 0) then redis.call('HSET', a.key, 'held_until', now + a.hold) end
end
if a.read and a.read == redis.call('HGET', a.key, 'ended') then redis.call('HDEL', a.key, 'since', 'ended', 'held_until') end
if reader and reader ~= a.process and now - read_at < a.gap then return {} end
redis.call('HSET', a.key, 'reader', a.process, 'read_at', stamp)
return redis.call('HMGET', a.key, 'since', 'ended')
