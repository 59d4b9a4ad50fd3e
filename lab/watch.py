"""Waits until a node has halted, and then has the lab start it again if it was rebooting.

Usage: python -I watch.py PID MARK NODE. It imports nothing of the lab, because each node has one of these.
"""

import os
import select
import sys

if __name__ == "__main__":
    pid, mark, node = sys.argv[1:]
    select.select([os.pidfd_open(int(pid))], [], [])
    if os.path.exists(mark):
        os.execv(sys.executable, [sys.executable, "-m", "lab", "rebooted", node])
