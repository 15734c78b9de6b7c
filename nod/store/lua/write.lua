-- Redis commands that only the lease's holder may run.
if not holds_lease(a) then return false end
run_commands()
return true
