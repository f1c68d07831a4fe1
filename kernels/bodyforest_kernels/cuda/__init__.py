"""CUDA kernels in `.cu` files, and the Python that lays out their memory and lists their launches.

Only `device.Device` touches the GPU. Importing this package does not import CuPy.
"""
