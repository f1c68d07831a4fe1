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

#: Two workers take files in this order. While one compiles the trainers' kernels, for every later test, the other has
#: tests that need none of those. Short files come last, so that no core waits for a long one.
_ORDER = ("test_study.py", "test_cpu.py", "test_backends.py", "test_other_languages.py", "test_cluster.py", "training")


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: next((n for n, name in enumerate(_ORDER) if name in item.path.parts), len(_ORDER)))
