-- Append under a lease, and return every event that the holder has not read.
local length = redis.call('LLEN', a.journal)
if not holds_lease(a) or length < a.read then return false end

-- A number that was seen before is a repeat after a lost reply: it gets the same answer.
if #ARGV > 1 and a.number > tonumber(redis.call('HGET', a.lease, 'number')) then
  local refused = not guards_hold() or (a.deadline and now >= a.deadline)
  redis.call('HSET', a.lease, 'number', a.number, 'stored', refused and 0 or 1)
  if not refused then
    store_events(a, {unpack(ARGV, 2)})
    for _, post in ipairs(a.cross_posts) do
      if post.opens or redis.call('EXISTS', post.journal) == 1 then store_events(post, {post.event}) end
    end
    run_commands()
  end
end
local stored = redis.call('HGET', a.lease, 'stored') == '1' and 1 or 0
return {stored, woken, snapshot(a.read)}
