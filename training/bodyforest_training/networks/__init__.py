"""The kinds with a convolutional backbone: `dndf`, `hybrid` and `cnn`."""
