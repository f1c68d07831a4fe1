"""Arrays in, arrays out. `reference` defines each operation in NumPy; `cpu` and `cuda` are held equal to it."""
