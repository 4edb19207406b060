"""restow demo"""

import shutil
import tempfile
from pathlib import Path

from restow.model.errors import RestowError


def demo() -> None:
    """Watch stuck replicas move, on local clusters.

    Starts a hub and two members from Kubernetes' own programs, runs Restow's services on them,
    and breaks a node. Every number is read from the clusters. Exits 1 if the story ends badly.
    """
    import uvloop

    from restow.cli.demo_output import play
    from restow.runtime.tasks import until_signalled

    folder = Path(tempfile.mkdtemp(prefix="restow-demo-"))
    try:
        finished = uvloop.run(until_signalled(play(folder)))
    except RestowError as error:
        shutil.rmtree(folder / "etcd", ignore_errors=True)
        raise RestowError(f"{error}\nThe logs are in {folder}.") from None
    shutil.rmtree(folder)
    if not finished:
        raise KeyboardInterrupt
