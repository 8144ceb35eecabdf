"""What this process may use of the machine, container limits included."""

import os
import shutil
from pathlib import Path

import psutil

_CGROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")


def usable_cores() -> int:
    import loky  # here, so that `a3c --help` does not wait for it

    return loky.cpu_count()


def free_memory() -> int:
    free = psutil.virtual_memory().available
    for group in _memory_groups():
        if (limit := (_text(group / "memory.max") or _text(group / "memory.limit_in_bytes")).strip()).isdigit():
            # The group's own usage figure includes file caches, which the kernel would give back.
            counts = dict(line.split() for line in _text(group / "memory.stat").splitlines())
            used = sum(int(counts.get(key, 0)) for key in ("anon", "shmem", "total_rss", "total_shmem"))
            free = min(free, int(limit) - used)
    return free


def free_shared_memory() -> int:
    """Only Linux has a separate pool for it."""
    return shutil.disk_usage("/dev/shm").free if os.path.isdir("/dev/shm") else free_memory()


def free_descriptors() -> int | None:
    limit = _process_limit("RLIMIT_NOFILE")
    return None if limit is None else limit - psutil.Process().num_fds()


def largest_file() -> int | None:
    """In bytes. A block of shared memory is a file too."""
    return _process_limit("RLIMIT_FSIZE")


def _process_limit(name: str) -> int | None:
    """None where there is no limit, or none that can be read."""
    try:
        import resource
    except ImportError:
        return None
    limit = resource.getrlimit(getattr(resource, name))[0]
    return None if limit == resource.RLIM_INFINITY else limit


def _memory_groups() -> set[Path]:
    """This process's control groups and their ancestors, in both versions of the hierarchy."""
    groups = {_CGROUPS, _CGROUPS / "memory"}
    for line in _text(_MEMBERSHIP).splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            root, path = _CGROUPS / ("memory" if controllers else ""), Path(name.lstrip("/"))
            groups.update(root / part for part in (path, *path.parents))
    return groups


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
