"""Time that moves only when a test moves it, in Python and inside Redis's scripts."""

import time

import redis

# Each script runs as it is written, inside a function. Its `redis` is the real one, except that TIME gives the
# test's time, which comes as two extra arguments, and that whatever is pushed onto a list is also reported.
WRAPPER = """
local real, pushed = redis, {}
local micros = table.remove(ARGV)
local seconds = table.remove(ARGV)
local redis = setmetatable({call = function(command, ...)
  if command == 'TIME' then return {seconds, micros} end
  if command == 'RPUSH' then table.insert(pushed, {...}) end
  return real.call(command, ...)
end}, {__index = real})
local answer = (function()
%s
end)()
return {pushed, answer or false}
"""


class Clock:
    """Stands in for the module `time`."""

    def __init__(self):
        self.milliseconds = 1_800_000_000_000

    def advance(self, seconds):
        self.milliseconds += round(seconds * 1000)

    def time(self):
        return self.milliseconds / 1000

    monotonic = time

    def sleep(self, seconds):
        self.advance(max(seconds, 0.5))  # Nothing else runs meanwhile, so a poll may as well give up soon.

    def as_redis_tells_it(self):
        return self.milliseconds // 1000, self.milliseconds % 1000 * 1000

    def __getattr__(self, name):
        return getattr(time, name)


class ClockedRedis(redis.Redis):
    """A client of a real Redis that lives by a `Clock`. Keys still expire by the real time."""

    clock: Clock

    def edit(self, source):
        return source

    def run_script(self, run, args):
        """`run(args)` gives what the script pushed, and its answer."""
        return run(args)[1]

    def register_script(self, source):
        script = super().register_script(WRAPPER % self.edit(source))

        def run(args):
            self.clock.advance(0.001)
            return script(args=[*args, *self.clock.as_redis_tells_it()])

        return lambda args: self.run_script(run, args)

    def execute_command(self, *words, **options):
        return super().execute_command(*self._clocked(words), **options)

    def pipeline(self, *arguments, **options):
        pipeline = super().pipeline(*arguments, **options)
        queue = pipeline.execute_command
        pipeline.execute_command = lambda *words, **options: queue(*self._clocked(words), **options)
        return pipeline

    def _clocked(self, words):
        if words != ("TIME",):
            return words
        return "EVAL", "return {tonumber(ARGV[1]), tonumber(ARGV[2])}", 0, *self.clock.as_redis_tells_it()
