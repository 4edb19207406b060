from restow.scheduler.grpc_service import SchedulerAt

__all__ = ["SchedulerAt"]
