"""Every operation in plain NumPy: the definition that the fast kernels are tested against."""
