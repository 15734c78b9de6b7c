-- Append from outside, with no lease: once for each arrival, to the conversation that owns the thread.
if a.seen and redis.call('EXISTS', a.seen) == 1 then return {'stored', {}} end
local owner = a.thread and redis.call('GET', a.thread)
if owner and owner ~= a.id then return {'elsewhere', owner} end
local last = redis.call('LINDEX', a.journal, -1)
if not last and not a.may_open then return {'missing', {}} end
local version = last and tonumber(last:match('^{"v":(%d+)'))
if version and version > a.version then return {'newer', version} end

store_events(a, {ARGV[2]})
if a.seen then redis.call('SET', a.seen, '', 'EX', a.remember) end
if a.thread then
  redis.call('SET', a.thread, a.id)
  redis.call('SADD', a.owned_keys, a.thread)
end
return {'stored', woken}
