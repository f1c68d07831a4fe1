"""The names that users choose by. Free of heavy imports, for the command line's help."""

#: The kinds of model that read a whole frame.
KINDS = ("forest", "structured", "neural", "dndf", "hybrid", "cnn")
#: A finder with a look.
PAIR_KIND = "body"
DEFAULT_KIND = PAIR_KIND
#: The shipped models of other things than bodies.
HAND_MODEL, ROOM_MODEL = "hand", "room"
#: The shipped model of postures and events. It reads joints, not depth, so it is not among MODEL_NAMES.
GESTURE_MODEL = "gestures"
MODEL_NAMES = ("default", PAIR_KIND, *KINDS, HAND_MODEL, ROOM_MODEL)
BACKEND_NAMES = ("auto", "cpu", "cuda", "onnx")
