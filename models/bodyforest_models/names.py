"""The names that users choose by. Free of heavy imports, for the command line's help."""

KINDS = ("forest", "structured", "neural", "dndf", "hybrid", "cnn")
DEFAULT_KIND = "hybrid"
MODEL_NAMES = ("default", *KINDS)
BACKEND_NAMES = ("auto", "cpu", "cuda", "onnx")
