"""A made-up NVIDIA driver, to be found by a child process in place of any real one."""

import os
import subprocess

_SOURCE = """
#include <string.h>
extern "C" {
int cuInit(unsigned) { return STATUS; }
int cuGetErrorString(int, const char** text) { *text = "no CUDA-capable device is detected"; return 0; }
int cuDeviceGet(int* device, int) { *device = 0; return 0; }
int cuDriverGetVersion(int* version) { *version = VERSION; return 0; }
int cuDeviceGetName(char* name, int, int) { strcpy(name, "Made-up GPU"); return 0; }
int cuDeviceGetAttribute(int* value, int which, int) { *value = which == 75 ? LEVEL / 10 : LEVEL % 10; return 0; }
}
"""


def environment_with_driver(folder, status=0, version=12040, capability=86):
    defines = [f"-DSTATUS={status}", f"-DVERSION={version}", f"-DLEVEL={capability}"]
    command = ["g++", "-shared", "-fPIC", *defines, "-x", "c++", "-", "-o", folder / "libcuda.so.1"]
    subprocess.run(command, input=_SOURCE, text=True, check=True)
    return os.environ | {"LD_LIBRARY_PATH": str(folder)}
