import os

# Tests use tiny networks, on which PyTorch's threads only wait for each other.
os.environ.setdefault("OMP_NUM_THREADS", "1")
