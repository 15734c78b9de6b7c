-- Redis commands that only the lease's holder may run.
if not holds_lease() then return false end
for _, command in ipairs(a.commands) do redis.call(unpack(command)) end
return true
