-- Append from outside, with no lease, to one conversation or several, provided that the guards hold.
if not guards_hold() then return false end
for _, post in ipairs(a.posts) do
  local last = redis.call('LINDEX', post.journal, -1)
  local version = last and tonumber(last:match('^{"v":(%d+)'))
  if version and version > post.version then return {'newer', version} end
end
run_commands() -- first, so that a full Redis refuses before anything is stored
for _, post in ipairs(a.posts) do
  if post.opens or redis.call('EXISTS', post.journal) == 1 then store_events(post, {post.event}) end
end
return {'stored', woken}
