"""A network namespace that has only loopback, for all that starts Ray in the tests and benchmarks."""

import ctypes
import os
import socket
import struct
import sys
from pathlib import Path

_NEW_NETWORK, _NEW_USER = 0x40000000, 0x10000000
_SET_FLAGS, _UP_AND_RUNNING = 0x8914, 0x41


def seal() -> bool:
    """Moves this thread into one, with all that it starts later. False where the system does not allow it.

    Any user but root must call it before the process has a second thread, and so before importing NumPy.
    """
    if sys.platform != "linux":
        return False
    import fcntl

    libc, user, group = ctypes.CDLL(None), os.geteuid(), os.getegid()
    if libc.unshare(_NEW_NETWORK):
        # Ubuntu lets a user make a namespace but not bring its loopback up, and there is no way back out.
        restricted = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
        if (restricted.exists() and restricted.read_text().strip() == "1") or libc.unshare(_NEW_USER | _NEW_NETWORK):
            return [name for _, name in socket.if_nameindex()] == ["lo"]
        for name, text in (("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1")):
            Path("/proc/self", name).write_text(text)
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as handle:
        fcntl.ioctl(handle, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP_AND_RUNNING))
    return True
