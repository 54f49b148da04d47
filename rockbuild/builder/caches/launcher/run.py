"""The compiler launcher's entry point. A build runs `run.py COMPILER ARGUMENT...` for each compile."""

import gc
import os
import sys

if __name__ == "__main__":
    # Collecting garbage and shutting Python down in order would each take a twentieth of a cache hit's time.
    gc.disable()
    sys.path.insert(0, os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    code = __import__("launcher.compile").compile.main(sys.argv[1:])
    sys.stderr.flush()
    os._exit(code)
