"""Given code that teaches nothing, and so is in no lesson."""

import time

IMPORTED_AT = time.time()  # a file changed since then may differ from the code in memory
