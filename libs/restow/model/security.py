"""The security fields are there as far as Pod Security admission reads them."""

from restow.model.view import View


class Capabilities(View):
    add: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()


class Profile(View):
    type: str = ""


class SeLinuxOptions(View):
    type: str = ""
    user: str = ""
    role: str = ""


class WindowsOptions(View):
    host_process: bool = False


class Sysctl(View):
    name: str = ""


class SecurityContext(View):
    """The securityContext of a pod or of a container."""

    privileged: bool = False
    allow_privilege_escalation: bool | None = None
    capabilities: Capabilities = Capabilities()
    proc_mount: str = "Default"
    run_as_non_root: bool | None = None
    run_as_user: int | None = None
    app_armor_profile: Profile | None = None
    seccomp_profile: Profile | None = None
    se_linux_options: SeLinuxOptions = SeLinuxOptions()
    windows_options: WindowsOptions = WindowsOptions()
    sysctls: tuple[Sysctl, ...] = ()


class ProbeTarget(View):
    host: str = ""


class Handler(View):
    """A probe, or a hook of a container's lifecycle."""

    http_get: ProbeTarget = ProbeTarget()
    tcp_socket: ProbeTarget = ProbeTarget()


class Lifecycle(View):
    post_start: Handler = Handler()
    pre_stop: Handler = Handler()
