"""The estimator, which serves one member's free room and stuck replicas over gRPC.

`service.py` starts it, `grpc.py` has the calls, and `state.py` keeps what they answer from: the
member's inventory, the schedulers' `reservations.py` and the reports of `stuck/`.
"""
