"""Run Lua scripts in sandboxed worker processes: a script and its arguments in, its results out.

`runner` and `pool` run in the service, and talk to a `worker` through `protocol`. The other modules
run in the worker.
"""
