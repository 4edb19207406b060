"""The flags that every service takes."""

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from restow.cli.flags import Address, Duration, KubeFlags, Name, OptionalName, listed_under
from restow.model.cluster import SYSTEM_NAMESPACE

if TYPE_CHECKING:
    from restow.kube.lease import Election

_SERVICE, _LEADER = listed_under("Running a service", 2), listed_under("Leader election", 3)

IgnoredSwitch = Annotated[bool | None, Parameter(show=False)]
IgnoredValue = Annotated[str | None, Parameter(show=False)]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class _GoFlags:
    """Karmada's flags for Go's profiler and logger, which mean nothing here."""

    enable_pprof: IgnoredSwitch = None
    profiling_bind_address: IgnoredValue = None
    add_dir_header: IgnoredSwitch = None
    alsologtostderr: IgnoredSwitch = None
    alsologtostderrthreshold: IgnoredValue = None
    legacy_stderr_threshold_behavior: IgnoredSwitch = None
    log_backtrace_at: IgnoredValue = None
    log_dir: IgnoredValue = None
    log_file: IgnoredValue = None
    log_file_max_size: IgnoredValue = None
    log_flush_frequency: IgnoredValue = None
    log_json_info_buffer_size: IgnoredValue = None
    log_json_split_stream: IgnoredSwitch = None
    log_text_info_buffer_size: IgnoredValue = None
    log_text_split_stream: IgnoredSwitch = None
    logtostderr: IgnoredSwitch = None
    one_output: IgnoredSwitch = None
    skip_headers: IgnoredSwitch = None
    skip_log_headers: IgnoredSwitch = None
    stderrthreshold: IgnoredValue = None
    vmodule: IgnoredValue = None

    def ignored(self) -> dict[str, object]:
        return {field.name: getattr(self, field.name) for field in fields(_GoFlags)}


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class ServiceFlags(KubeFlags, _GoFlags):
    master: Annotated[str | None, Parameter(metavar="URL"), _SERVICE] = None
    """The API server's address, in place of the kubeconfig's."""
    kube_api_qps: Annotated[float, _SERVICE] = 0
    """Requests a second to the API server. 0 leaves pacing to the server."""
    kube_api_burst: Annotated[int, _SERVICE] = 60
    """Requests that may go at once under --kube-api-qps."""
    metrics_bind_address: Annotated[Address, _SERVICE] = None
    """Where to serve /metrics, or 0 for nowhere. By default port 8080; loopback outside a pod."""
    health_probe_bind_address: Annotated[Address, _SERVICE] = None
    """Where to serve /healthz and /readyz, or 0 for nowhere. By default the service's port."""
    feature_gates: Annotated[tuple[str, ...], Parameter(metavar="GATES"), _SERVICE] = ()
    """NAME=true or NAME=false, with commas between."""
    logging_format: Annotated[Literal["text", "json"], _SERVICE] = "text"
    """How to write the log."""
    v: Annotated[int, Parameter(name=["--v", "-v"]), _SERVICE] = 0
    """From 5 on, the log has debug lines."""


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class LeaderFlags:
    leader_elect: Annotated[bool, _LEADER] = True
    """Act only while holding a Lease, so that standbys can run."""
    leader_elect_resource_name: Annotated[OptionalName, _LEADER] = None
    """The Lease's name. By default the service's own."""
    leader_elect_resource_namespace: Annotated[Name, _LEADER] = SYSTEM_NAMESPACE
    """The Lease's namespace."""
    leader_elect_lease_duration: Annotated[Duration, _LEADER] = 15
    """How long a standby waits for a silent leader."""
    leader_elect_renew_deadline: Annotated[Duration, _LEADER] = 10
    """How long a leader acts without renewing."""
    leader_elect_retry_period: Annotated[Duration, _LEADER] = 2
    """The time between tries to take or renew the Lease."""

    def election(self, usual_name: str) -> "Election | None":
        from restow.kube.lease import Election
        from restow.model.meta import Key

        if not self.leader_elect:
            return None
        name = self.leader_elect_resource_name or usual_name
        return Election(
            Key(self.leader_elect_resource_namespace, name),
            self.leader_elect_lease_duration,
            self.leader_elect_renew_deadline,
            self.leader_elect_retry_period,
        )
