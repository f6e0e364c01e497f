"""A seccomp filter for what Landlock leaves open: sockets, files' modes, and other processes."""

import errno
import os
import platform
import struct
from typing import NamedTuple

LOAD, AND, JUMP_IF_EQUAL, JUMP_IF_ABOVE, RETURN = 0x20, 0x54, 0x15, 0x25, 0x06
NUMBER, ARCHITECTURE, ARGUMENTS = 0, 4, 16  # offsets in the kernel's seccomp_data
ALLOW, FAIL, KILL = 0x7FFF0000, 0x00050000, 0x80000000
REFUSE, ABSENT = FAIL | errno.EPERM, FAIL | errno.ENOSYS
IGNORE = FAIL  # with no error number, the call does nothing and seems to succeed
LAST_KNOWN = 462  # later calls seem absent, as on an older kernel
# Each machine's mark in the kernel, and its column in the tables below
MACHINES = {"x86_64": (0xC000003E, 0), "aarch64": (0xC00000B7, 1)}
Numbers = tuple[int, int | None]

# Copying a file sets these, so refusing them would fail right answers.
IGNORED: dict[str, Numbers] = {
    "chmod": (90, None), "fchmod": (91, 52), "fchmodat": (268, 53), "fchmodat2": (452, 452),
    "chown": (92, None), "fchown": (93, 55), "lchown": (94, None), "fchownat": (260, 54),
    "utime": (132, None), "utimes": (235, None), "futimesat": (261, None),
    "setxattr": (188, 5), "lsetxattr": (189, 6), "fsetxattr": (190, 7),
    "removexattr": (197, 14), "lremovexattr": (198, 15), "fremovexattr": (199, 16),
}  # fmt: skip
# Without a namespace, every process has to stay in the one group, which is killed at the end.
GROUPS: dict[str, Numbers] = {"setsid": (112, 157), "setpgid": (109, 154)}
REFUSED: dict[str, Numbers] = {
    "truncate": (76, 45),  # which Landlock sees only since Linux 6.2
    "add_key": (248, 217), "request_key": (249, 218), "keyctl": (250, 219),
    "setpriority": (141, 140), "ioprio_set": (251, 30),
}  # fmt: skip
# Without a namespace, these are shared with the whole machine.
MESSAGING: dict[str, Numbers] = {
    "shmget": (29, 194), "shmat": (30, 196), "shmctl": (31, 195),
    "semget": (64, 190), "semop": (65, 193), "semctl": (66, 191), "semtimedop": (220, 192),
    "msgget": (68, 186), "msgsnd": (69, 189), "msgrcv": (70, 188), "msgctl": (71, 187),
    "mq_open": (240, 180), "mq_unlink": (241, 181),
}  # fmt: skip
# Their arguments are in memory, where a filter cannot see them.
MADE_ABSENT: dict[str, Numbers] = {"io_uring_setup": (425, 425), "openat2": (437, 437)}
ON_ITSELF_ONLY: dict[str, Numbers] = {
    "prlimit64": (302, 261), "sched_setaffinity": (203, 122),
    "sched_setscheduler": (144, 119), "sched_setattr": (314, 274),
}  # fmt: skip
SOCKET, SOCKETPAIR, UTIMENSAT = (41, 198), (53, 199), (280, 88)
OPEN, OPENAT = (2, None), (257, 56)
INTERNET_AND_NETLINK, STREAM = (2, 10, 16), 1


class Rule(NamedTuple):
    """`outcome` if the masked argument is one of `values`, and else `otherwise`."""

    numbers: Numbers
    otherwise: int
    outcome: int = ALLOW
    argument: int = 0
    values: tuple[int, ...] = ()
    mask: int = 0xFFFFFFFF


def _rules(has_namespaces: bool) -> list[Rule]:
    return [
        *(Rule(numbers, IGNORE) for numbers in IGNORED.values()),
        *(Rule(numbers, IGNORE) for numbers in GROUPS.values() if not has_namespaces),
        *(Rule(numbers, REFUSE) for numbers in REFUSED.values()),
        *(Rule(numbers, REFUSE) for numbers in MESSAGING.values() if not has_namespaces),
        *(Rule(numbers, ABSENT) for numbers in MADE_ABSENT.values()),
        *(Rule(numbers, REFUSE, ALLOW, 0, (0,)) for numbers in ON_ITSELF_ONLY.values()),
        # Never a Unix socket, which reaches the system's services by their paths
        Rule(SOCKET, REFUSE, ALLOW, 0, INTERNET_AND_NETLINK if has_namespaces else ()),
        Rule(SOCKETPAIR, REFUSE, ALLOW, 1, (STREAM,), 0xF),
        # `Path.touch` makes its file only after setting the time to now has failed.
        Rule(UTIMENSAT, IGNORE, REFUSE, 2, (0,)),
        # Opening a file to read can empty it, which Landlock also sees only since Linux 6.2.
        Rule(OPEN, ALLOW, REFUSE, 1, (os.O_TRUNC,), os.O_TRUNC | os.O_WRONLY | os.O_RDWR),
        Rule(OPENAT, ALLOW, REFUSE, 2, (os.O_TRUNC,), os.O_TRUNC | os.O_WRONLY | os.O_RDWR),
    ]


def _instruction(code: int, value: int, if_true: int = 0, if_false: int = 0) -> bytes:
    return struct.pack("HBBI", code, if_true, if_false, value)


def filter_program(has_namespaces: bool) -> bytes:
    if platform.machine() not in MACHINES:
        raise OSError(f"tito does not know the system calls of {platform.machine()}")
    architecture, column = MACHINES[platform.machine()]
    program = [
        _instruction(LOAD, ARCHITECTURE),
        _instruction(JUMP_IF_EQUAL, architecture, if_true=1),
        _instruction(RETURN, KILL),
        _instruction(LOAD, NUMBER),
        _instruction(JUMP_IF_ABOVE, LAST_KNOWN, if_false=1),
        _instruction(RETURN, ABSENT),
    ]
    for rule in _rules(has_namespaces):
        if (number := rule.numbers[column]) is None:
            continue
        body = []
        for value in rule.values:
            body += [
                _instruction(LOAD, ARGUMENTS + 8 * rule.argument),
                _instruction(AND, rule.mask),
                _instruction(JUMP_IF_EQUAL, value, if_false=1),
                _instruction(RETURN, rule.outcome),
            ]
        body.append(_instruction(RETURN, rule.otherwise))
        program += [_instruction(JUMP_IF_EQUAL, number, if_false=len(body)), *body]
    return b"".join([*program, _instruction(RETURN, ALLOW)])
