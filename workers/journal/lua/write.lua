-- Redis commands that only the lease's holder may run.
if not holds_lease() then return false end
run_commands()
return true
