"""What the kernels that serve every schema need to know of it: one flat record, padded to MAX_JOINTS."""

from typing import Any

import numpy as np

from bodyforest.tracking.state import PELVIS, TRUNK, joint_indices
from bodyforest_protocol import BODY, Schema
from bodyforest_protocol.schema import MAX_JOINTS

FIGURE = np.dtype(
    [
        ("joints", "i8"),  # how many of the rows below are used
        ("parent", "i8", MAX_JOINTS),
        ("mirrored", "i8", MAX_JOINTS),
        ("trunk_share", "f8", MAX_JOINTS),  # 1 shared out among the joints that move with the whole; 0 for the others
        ("max_buried_m", "f8", MAX_JOINTS),  # how far behind the visible surface a joint still counts as seen
        ("place_joint", "i8"),  # the one that must be in the zone
        ("size", "f8"),  # Schema.size. The lengths tuned on people are multiplied by it
        ("crowding", "f8"),  # how near two can be, beside two people
    ]
)
_LIMB_BURIED_M, _HIP_BURIED_M, _TRUNK_BURIED_M = 0.14, 0.18, 0.22


def figure_of(schema: Schema) -> Any:
    """The FIGURE record of a schema that has joints."""
    figure, count = np.zeros(1, FIGURE)[0], len(schema.joints)
    figure["joints"], figure["size"], figure["crowding"] = count, schema.size, schema.apart_m / BODY.apart_m
    figure["parent"][:count], figure["mirrored"][:count] = schema.parents, schema.mirrored_joints
    if schema.has_body_joints:
        figure["place_joint"] = PELVIS
        figure["trunk_share"][TRUNK] = 1 / len(TRUNK)
        figure["max_buried_m"] = _LIMB_BURIED_M
        figure["max_buried_m"][joint_indices("hip")] = _HIP_BURIED_M
        figure["max_buried_m"][joint_indices("pelvis", "spine", "neck", "head")] = _TRUNK_BURIED_M
    else:
        trunk = sorted({schema.anchor, *schema.axis})
        figure["place_joint"] = schema.anchor
        figure["trunk_share"][trunk] = 1 / len(trunk)
        figure["max_buried_m"] = _TRUNK_BURIED_M * max(figure["size"], schema.flesh_m / BODY.flesh_m)
    return figure
