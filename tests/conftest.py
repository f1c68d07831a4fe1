import os
import signal

# Tests use tiny networks, on which PyTorch's threads only wait for each other.
os.environ.setdefault("OMP_NUM_THREADS", "1")

# Tests stop our commands with these. Children would inherit their being ignored, as under nohup.
signal.signal(signal.SIGINT, signal.default_int_handler)
if hasattr(signal, "SIGHUP"):
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
