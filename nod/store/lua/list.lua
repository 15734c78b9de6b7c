-- One page of conversations, each as "time ended id", judged by its last event and with nothing folded.
-- A conversation has ended if that event ends a request, and no worker has it or is due to take it.
local page, lines = redis.call('SCAN', a.cursor, 'MATCH', a.journal .. '*', 'COUNT', 1000), {}
for _, key in ipairs(page[2]) do
  local id, last = key:sub(#a.journal + 1), redis.pcall('LINDEX', key, -1)
  if type(last) ~= 'string' then last = '' end -- the key is no list; whoever reads it reports that
  local at, rest = last:sub(1, 100):match('^{"v":%d+,"at":(%d+%.?%d*),(.*)')
  local ended = at and (rest:find('^"type":"ended"') or rest:find('^"type":"replied","reply":{"stop":"done"'))
    and redis.call('EXISTS', a.lease .. id) == 0 and tonumber(redis.call('ZSCORE', a.due, id) or now + 2) > now + 1
  table.insert(lines, (at or '0') .. (ended and ' 1 ' or ' 0 ') .. id)
end
return {page[1], table.concat(lines, '\n')}
