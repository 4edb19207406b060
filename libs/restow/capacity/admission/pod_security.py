"""The baseline and restricted levels of Pod Security, as of Kubernetes 1.34."""

from collections.abc import Iterator

from msgspec.structs import replace

from restow.model.pod import Container, PodTemplate, SecurityContext, Volume

LATEST = 34

_CAPABILITIES = {
    *("AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD"),
    *("NET_BIND_SERVICE", "SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT"),
}
_CONFINED = ("RuntimeDefault", "Localhost")
# These two give the minor version since which each is allowed.
_SE_LINUX_TYPES = {
    **dict.fromkeys(("", "container_t", "container_init_t", "container_kvm_t"), 0),
    "container_engine_t": 31,
}
_SYSCTLS = {"kernel.shm_rmid_forced": 0} | {
    f"net.ipv4.{name}": since
    for since, names in (
        (0, "ip_local_port_range ip_unprivileged_port_start ping_group_range tcp_syncookies"),
        (27, "ip_local_reserved_ports"),
        (29, "tcp_fin_timeout tcp_keepalive_intvl tcp_keepalive_probes tcp_keepalive_time"),
        (32, "tcp_rmem tcp_wmem"),
    )
    for name in names.split()
}


def barred(template: PodTemplate, restricted: bool, minor: int) -> Iterator[str]:
    """Yields each setting of the pod that the level forbids."""
    spec = template.spec
    containers = spec.containers + spec.init_containers
    if spec.host_network or spec.host_pid or spec.host_ipc:
        yield "the host's namespaces"
    for volume in spec.volumes:
        if volume.host_path or (restricted and _is_raw(volume)):
            yield f"the type of volume {volume.name}"
    for profile in template.metadata.annotations.values():
        if profile not in ("", "runtime/default") and not str(profile).startswith("localhost/"):
            yield "an unconfined AppArmor profile"
    for container in containers:
        if any(port.host_port for port in container.ports):
            yield "host ports"
        if minor >= 34 and _calls_other_hosts(container):
            yield "a host in a probe or a hook"
    windows = _is_windows(template, minor)
    for context in (spec.security_context, *[each.security_context for each in containers]):
        yield from _beyond_baseline(context, minor)
        if restricted:
            yield from _beyond_restricted(context, minor, windows)


def lacking(template: PodTemplate, minor: int) -> Iterator[str]:
    """Yields each setting that the restricted level requires and the pod leaves out."""
    spec = template.spec
    for container in spec.containers + spec.init_containers:
        own, pods = container.security_context, spec.security_context
        if not (own.run_as_non_root or pods.run_as_non_root):
            yield "runAsNonRoot: true"
        if _is_windows(template, minor):
            continue
        if minor >= 8 and own.allow_privilege_escalation is None:
            yield "allowPrivilegeEscalation: false"
        if minor >= 19 and not (own.seccomp_profile or pods.seccomp_profile):
            yield "a seccompProfile"
        if minor >= 22 and "ALL" not in own.capabilities.drop:
            yield "capabilities.drop: [ALL]"


def _beyond_baseline(context: SecurityContext, minor: int) -> Iterator[str]:
    if context.privileged or context.windows_options.host_process:
        yield "privileged containers"
    for name in context.capabilities.add:
        if name not in _CAPABILITIES:
            yield f"the capability {name}"
    if context.proc_mount != "Default":
        yield "an unmasked /proc"
    if context.app_armor_profile and context.app_armor_profile.type not in _CONFINED:
        yield "an unconfined AppArmor profile"
    if minor >= 19 and context.seccomp_profile and context.seccomp_profile.type not in _CONFINED:
        yield "an unconfined seccomp profile"
    options = context.se_linux_options
    if options.user or options.role or _SE_LINUX_TYPES.get(options.type, LATEST + 1) > minor:
        yield "these SELinux options"
    for sysctl in context.sysctls:
        if _SYSCTLS.get(sysctl.name, LATEST + 1) > minor:
            yield f"the sysctl {sysctl.name}"


def _beyond_restricted(context: SecurityContext, minor: int, windows: bool) -> Iterator[str]:
    if context.run_as_non_root is False or (minor >= 23 and context.run_as_user == 0):
        yield "running as root"
    if minor >= 8 and context.allow_privilege_escalation and not windows:
        yield "privilege escalation"
    for name in context.capabilities.add if minor >= 22 and not windows else ():
        if name != "NET_BIND_SERVICE":
            yield f"the capability {name}"


def _is_raw(volume: Volume) -> bool:
    return replace(volume, name="", persistent_volume_claim=None, ephemeral=None) != Volume()


def _is_windows(template: PodTemplate, minor: int) -> bool:
    return minor >= 25 and template.spec.os.name == "windows"


def _calls_other_hosts(container: Container) -> bool:
    probes = container.liveness_probe, container.readiness_probe, container.startup_probe
    hooks = container.lifecycle.post_start, container.lifecycle.pre_stop
    return any(each.http_get.host or each.tcp_socket.host for each in probes + hooks)
