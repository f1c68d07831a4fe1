"""Bare bodies from the anny model (Apache-2.0, CC0 assets), baked once so that synthesis needs neither it nor torch."""

import contextlib
import hashlib
import sys

import numpy as np

from bodyforest_protocol import UnavailableError
from bodyforest_training.synthesis import rig
from bodyforest_training.synthesis.cache import cache_folder, cached
from bodyforest_training.synthesis.geometry import Array

ADULTS, CHILDREN = 224, 64
_MODEL = {"rig": "cmu_mb", "topology": "notoes_collapse10pc"}
#: anny's bone that starts where each of ours does.
_HEADS = (
    *("Hips", "LowerBack", "Spine", "Spine1", "Neck", "Head"),
    *(
        side + name
        for side in ("Left", "Right")
        for name in ("Shoulder", "Arm", "ForeArm", "Hand", "HandFinger1", "UpLeg", "Leg", "Foot", "ToeBase")
    ),
)


def _phenotypes() -> dict[str, Array]:
    """Adults, then children from about three years old. anny's gender 0 is male, and its age 2/3 is grown up."""
    rng = np.random.RandomState(0)  # its stream is frozen, so the cache's name is the same under every NumPy
    count = ADULTS + CHILDREN
    return {
        "gender": rng.beta(0.3, 0.35, count),
        "age": np.r_[rng.uniform(0.6, 1.0, ADULTS), rng.uniform(0.12, 0.45, CHILDREN)],
        "muscle": rng.beta(2, 2, count),
        "weight": rng.beta(1.5, 1.1, count),
        "height": rng.uniform(0.25, 0.52, count),
        "proportions": rng.uniform(0, 1, count),
    }


def _bake() -> dict[str, Array]:
    try:
        with contextlib.redirect_stdout(sys.stderr):  # Warp prints a banner
            import anny
            import torch

            model = anny.Anny(**_MODEL)
            shaped = model(phenotype_kwargs={name: torch.tensor(values) for name, values in _phenotypes().items()})
    except ImportError as error:
        raise UnavailableError(
            f"{cache_folder()} holds no bodies, and making them needs {error.name}: install bodyforest[train]"
        ) from error
    names = list(model.bone_labels)
    ours: list[int] = []
    for name, parent in zip(names, model.bone_parents, strict=True):
        ours.append(_HEADS.index(name) if name in _HEADS else ours[parent])
    bones = np.array(ours)[model.vertex_bone_indices.numpy()]
    weights = np.zeros((len(bones), rig.BONES), np.float32)
    np.add.at(weights, (np.arange(len(bones))[:, None], bones), model.vertex_bone_weights.numpy())
    y_up = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]])
    heads = shaped["rest_bone_heads"].numpy()[:, [names.index(name) for name in _HEADS]]
    return {
        "vertices_m": (shaped["rest_vertices"].numpy() @ y_up).astype(np.float32),
        "heads_m": (heads @ y_up).astype(np.float32),
        "faces": model.faces.numpy().astype(np.int32),
        "weights": weights,
    }


def anny_shapes() -> dict[str, Array]:
    """`vertices_m` (bodies, V, 3) and `heads_m` (bodies, 24, 3) in anny's A-pose, `faces`, and `weights` (V, 24)."""
    recipe = repr((_MODEL, _HEADS, {name: values.round(4).tolist() for name, values in _phenotypes().items()}))
    return cached(f"bodies-{hashlib.sha256(recipe.encode()).hexdigest()[:16]}", _bake)
