"""TL2cgen: the trees compiled to C, with their branches annotated on the very pixels that are timed."""

import hashlib
import sys

import numpy as np
import tl2cgen
from forest_job import MATRICES, TREES, check_and_serve, treelite_model
from worker import JOB

#: Added to TL2cgen's -O3. Redundancy elimination is quadratic in a tree's size, and no path reads a column twice.
GCC_OPTIONS = ["-march=native", "-fno-tree-fre", "-fno-tree-pre", "-fno-code-hoisting"]

features = np.concatenate(MATRICES)
digest = hashlib.sha256(
    b"".join([f"{tl2cgen.__version__} {GCC_OPTIONS}".encode(), *(array.tobytes() for array in (*TREES, features))])
)
library = JOB / f"tl2cgen-{digest.hexdigest()[:16]}.so"
if not library.exists():
    print("TL2cgen is compiling the trees. That takes minutes, once for each forest and clip.", file=sys.stderr)
    model, annotation, partial = treelite_model(len(TREES)), JOB / "annotation.json", JOB / "partial.so"
    tl2cgen.annotate_branch(model, tl2cgen.DMatrix(features), annotation, nthread=1)
    params = {"annotate_in": str(annotation), "parallel_comp": len(TREES)}
    tl2cgen.export_lib(model, "gcc", partial, params, nthread=1, options=GCC_OPTIONS)
    partial.replace(library)
predictor = tl2cgen.Predictor(library, nthread=1)
check_and_serve(f"TL2cgen {tl2cgen.__version__}", predictor.predict, [tl2cgen.DMatrix(matrix) for matrix in MATRICES])
