"""The back ends that tests/models/test_backends.py holds to the reference: a name, and how to open one on a model."""

from bodyforest_models import open_backend

BACKENDS = {
    "cpu": lambda model: open_backend(model, "cpu"),
    "cpu-threads": lambda model: open_backend(model, "cpu", threads=3),
    "onnx": lambda model: open_backend(model, "onnx"),
}
