-- Store a prompt and note who uses it. One that is there with no users may be in use by older journals.
if redis.call('SET', a.prompt, ARGV[2], 'NX') or redis.call('EXISTS', a.users) == 1 then
  redis.call('SADD', a.users, a.id)
  redis.call('SADD', a.prompts, a.digest)
end
