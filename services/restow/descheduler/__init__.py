"""The descheduler: reads reports of stuck replicas, and lowers a share or requests a move.

`reports` says what is stuck, `queue` when a binding is evaluated, `cycle` what is done about it,
and `recorder` what users are told. The decisions themselves are in `restow.descheduling`.
"""
