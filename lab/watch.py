"""Waits until a node has halted, and then has the lab start it again if it was rebooting.

Usage: python -I watch.py PID MARK NODE. It imports nothing of the lab, because each node has one of these.
"""

import os
import sys
import time

if __name__ == "__main__":
    pid, mark, node = sys.argv[1:]
    while os.path.exists(f"/proc/{pid}/ns/net"):  # A zombie has no namespaces.
        time.sleep(0.25)
    if os.path.exists(mark):
        os.execv(sys.executable, [sys.executable, "-m", "lab", "rebooted", node])
