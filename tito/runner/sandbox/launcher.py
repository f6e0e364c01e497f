"""Confine this Linux process for good, and then become the command: `launcher.py RULES COMMAND...`

It runs as a script with no packages, since it starts before every test process.
"""

import ctypes
import json
import os
import signal
import struct
import sys
from typing import Any, NoReturn

# Of users, processes, the network, shared memory, the host's name, and mounts
NEW_NAMESPACES = 0x10000000 | 0x20000000 | 0x40000000 | 0x08000000 | 0x04000000 | 0x00020000
CREATE_RULESET, ADD_RULE, RESTRICT_SELF = 444, 445, 446  # Landlock's system calls
EXECUTE, WRITE_FILE, READ_FILE, READ_DIR, TRUNCATE = 1, 2, 4, 8, 1 << 14
MAKE_DEVICES = 1 << 6 | 1 << 11
SCOPES = 3  # abstract sockets and signals stay inside
SET_SECCOMP, SET_CHILD_SUBREAPER, SET_NO_NEW_PRIVS = 22, 36, 38
SET_INTERFACE_FLAGS = 0x8914
NO_PROGRAMS_OR_DEVICES = 14

libc = ctypes.CDLL(None, use_errno=True)


def call(name: str, *arguments: int | bytes | None) -> int:
    wide = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    if (result := getattr(libc, name)(*wide)) < 0:
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")
    return int(result)


def enter_namespaces() -> None:
    user, group = os.geteuid(), os.getegid()
    call("unshare", NEW_NAMESPACES)
    maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
    for name, text in maps.items():
        with open(f"/proc/self/{name}", "w") as file:
            file.write(text)
    call("mount", b"tmpfs", b"/dev/shm", b"tmpfs", 0, b"size=1g")
    # MPI's ranks find each other by the host's name, and this one needs no looking up.
    call("sethostname", b"127.0.0.1", 9)
    os.environ["MPIR_CVAR_CH4_NETMOD"] = "ofi"  # MPICH's other transport needs Unix sockets
    handle = call("socket", 2, 2, 0)
    call("ioctl", handle, SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", 1))
    os.close(handle)
    # Only a child is in the new namespace of processes. It is the first there, so when it ends
    # all the others are killed. No signal can end it from inside, so it is not the command.
    if first := os.fork():
        _end_like(first, is_outside=True)
    call("mount", b"proc", b"/proc", b"proc", NO_PROGRAMS_OR_DEVICES, None)
    if command := os.fork():
        _end_like(command, is_outside=False)


def _end_like(child: int, is_outside: bool) -> NoReturn:
    signal.signal(signal.SIGPROF, signal.SIG_IGN)  # which is meant for the command
    while (ended := os.wait())[0] != child:
        pass
    code = os.waitstatus_to_exitcode(ended[1])
    if is_outside and code - 128 in (signal.SIGPROF, signal.SIGKILL):
        signal.signal(signal.SIGPROF, signal.SIG_DFL)
        signal.raise_signal(code - 128)
    os._exit(code if code >= 0 else 128 - code)


def restrict_files(rules: dict[str, Any]) -> None:
    version = libc.syscall(CREATE_RULESET, None, 0, 1)
    if version < 2:  # the first version refuses every move from one folder to another
        sys.exit("this kernel lacks Landlock, or has it switched off")
    handled = (1 << (15 if version >= 3 else 14)) - 1
    attributes = struct.pack("QQQ", handled, 0, SCOPES if version >= 6 else 0)
    ruleset = call("syscall", CREATE_RULESET, attributes, len(attributes), 0)

    def allow(path: str, access: int) -> None:
        if not os.path.exists(path):
            return
        if not os.path.isdir(path):
            access &= EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE
        handle = os.open(path, os.O_PATH)
        call("syscall", ADD_RULE, ruleset, 1, struct.pack("=Qi", access & handled, handle), 0)
        # /proc makes a new file for a name once nothing holds the old one, which has the rule.
        os.set_inheritable(handle, True) if path.startswith("/proc/") else os.close(handle)

    def allow_reading(path: str) -> None:
        """Landlock can only allow. So a folder with something hidden is allowed piece by piece."""
        if not any(hidden.startswith(f"{path}/") for hidden in rules["hidden"]):
            allow(path, EXECUTE | READ_FILE | READ_DIR)
            return
        allow(path, READ_DIR)
        for entry in os.scandir(path):
            if entry.path not in rules["hidden"] and not entry.is_symlink():
                allow_reading(entry.path)

    for path in rules["read"] + ["/proc"] * rules["namespaces"]:
        allow_reading(path)
    for path in rules["write"] + ["/dev/shm"] * rules["namespaces"]:
        allow(path, handled & ~MAKE_DEVICES)
    call("syscall", RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def restrict_system_calls(program: bytes) -> None:
    instructions = ctypes.create_string_buffer(program)
    header = struct.pack("HP", len(program) // 8, ctypes.addressof(instructions))
    call("prctl", SET_SECCOMP, 2, header, 0, 0)


def main(rules: dict[str, Any], command: list[str]) -> None:
    if rules["namespaces"]:
        enter_namespaces()
    call("prctl", SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # so that orphans still count towards limits
    call("prctl", SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    restrict_files(rules)
    call("capset", struct.pack("Ii", 0x20080522, 0), bytes(24))  # root keeps none of its powers
    restrict_system_calls(bytes.fromhex(rules["filter"]))
    os.execv(command[0], command)


if __name__ == "__main__":
    main(json.loads(sys.argv[1]), sys.argv[2:])
