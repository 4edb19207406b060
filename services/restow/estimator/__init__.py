"""The estimator, which serves one member's free room and stuck replicas over gRPC."""
