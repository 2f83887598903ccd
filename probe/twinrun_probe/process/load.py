"""Notes for `diagnose` whether other work has really kept the script from its cores."""

from twinrun_probe.link import Link

# Load counts once the main thread has spent this share of its time waiting for a core.
_LEAST_WAIT = 0.1


def report(link: Link, _has_model: bool) -> None:
    try:
        with open("/proc/self/schedstat", encoding="ascii") as file:
            running, waiting = map(int, file.read().split()[:2])
    except OSError:
        return
    if waiting > 0 and (share := waiting / (running + waiting)) >= _LEAST_WAIT:
        link.observe("VARIED", detail=f"the script waited for a core {share:.0%} of the time")
