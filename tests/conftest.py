import os
import signal

# Tests use tiny networks, on which PyTorch's threads only wait for each other.
os.environ.setdefault("OMP_NUM_THREADS", "1")

# Tests fork beside live servers. gRPC's fork handlers start threads in the child, which now and then crash it before
# exec (grpc/grpc#43055): Ray then waits in vain for a node. No test uses gRPC in a forked child.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"

# Tests stop our commands with these. Children would inherit their being ignored, as under nohup.
signal.signal(signal.SIGINT, signal.default_int_handler)
if hasattr(signal, "SIGHUP"):
    signal.signal(signal.SIGHUP, signal.SIG_DFL)

#: These start first, and then the other tests of training, so that no core waits for a long file at the end.
_LONGEST_FILES = ("test_cluster.py", "test_study.py")


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: (item.path.name not in _LONGEST_FILES, "training" not in item.path.parts))
