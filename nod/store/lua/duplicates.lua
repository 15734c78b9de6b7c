-- A call's latest start, and a few of the cards that wait for it, of which there may be very many.
local found, some = {}, redis.call('HRANDFIELD', a.key, a.count, 'WITHVALUES')
for i = 2, #some, 2 do table.insert(found, some[i]) end
table.insert(found, redis.call('HGET', a.key, a.latest) or nil)
return found
