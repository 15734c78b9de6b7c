-- Notes that a bot hears Slack, and the gap if none did. One bot at a time is given the gap to read.
local first, last, reader, read_at = unpack(redis.call('HMGET', a.hearing, 'first', 'last', 'reader', 'read_at'))
redis.call('HSET', a.hearing, 'first', first or stamp, 'last', stamp)
if last and (a.interrupted or now - last > a.gap) then
  redis.call('HSETNX', a.hearing, 'since', string.format('%.4f', math.max(first, last - a.margin)))
  redis.call('HSET', a.hearing, 'ended', stamp)
end
if a.read and a.read == redis.call('HGET', a.hearing, 'ended') then redis.call('HDEL', a.hearing, 'since', 'ended') end
if reader and reader ~= a.process and now - read_at < a.gap then return {} end
redis.call('HSET', a.hearing, 'reader', a.process, 'read_at', stamp)
return redis.call('HMGET', a.hearing, 'since', 'ended')
