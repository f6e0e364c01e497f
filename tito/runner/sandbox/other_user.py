"""For root in a container that has nothing better: run as a user who owns nothing."""

import os
import sys
from pathlib import Path

NOBODY = 65534
DROP_PRIVILEGES = (
    f"import os, sys; os.setgroups([]); os.setgid({NOBODY}); os.setuid({NOBODY}); "
    "os.execv(sys.argv[1], sys.argv[1:])"
)


class OtherUser:
    """It keeps a submission out of folders that only their owner may enter, and does no more."""

    blocks_network = False

    def confined(self, command: list[str], readable: list[Path], writable: list[Path]) -> list[str]:
        for path in readable:
            path.chmod(0o755)
        for path in writable:
            os.chown(path, NOBODY, NOBODY, follow_symlinks=False)
        return [sys.executable, "-I", "-S", "-c", DROP_PRIVILEGES, *command]
