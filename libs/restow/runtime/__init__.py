"""What every service process needs, whatever it does. Nothing here talks to Kubernetes.

`queue` and `backoff` say when work runs, `clock` what time it is, and `tasks` how it stops.
`logs`, `probes` and `stalls` show the process's health.
"""
