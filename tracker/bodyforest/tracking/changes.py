"""Where a camera's scene has changed, other than by those whom it already follows."""

import numpy as np

from bodyforest_kernels.arrays import F32, F64, I32, U16, Whole, read_only
from bodyforest_kernels.cpu.modes import squared_distance
from bodyforest_kernels.jit import inlined, kernel
from bodyforest_protocol import Camera, Frame

#: Samples across one metre, one metre away. A person at 8 m still covers some twenty.
_SAMPLES_A_METRE = 48
#: A reading is as before within this, plus this share of its square in metres, as a stereo camera's noise grows.
#: Tuned against still rooms in synthetic and real depth.
_NOISE_M, _NOISE_SHARE = 0.04, 0.006
#: A change counts where this many of five by five samples are new and this near in depth to the middle one. Edges,
#: holes and leaves flicker in smaller or rougher patches.
_PATCH_SAMPLES, _PATCH_DEPTH_M, _BORDER = 9, 0.15, 2
#: A surface this near to one of someone's joints is theirs.
_OWN_M = 0.35
#: The first frame is learnt at once, and a change when it has lasted this long without growing by this factor: so a
#: moved chair is, and someone who edges into view is not.
_LEARN_AFTER_S, _GROWTH = 1.0, 1.2


@inlined
def _noise_mm(reading_mm: Whole) -> int:
    return int(1000 * _NOISE_M + _NOISE_SHARE / 1000 * reading_mm * reading_mm)


@inlined
def _is_known(known_mm: U16, row: int, column: int, reading_mm: Whole) -> bool:
    """Whether the reading lies among those that the sample and its eight neighbours have had."""
    if abs(np.int64(known_mm[row, column]) - reading_mm) <= _noise_mm(reading_mm):
        return True
    nearest_mm, furthest_mm = 1 << 20, -(1 << 20)
    for y in range(row - 1, row + 2):
        for x in range(column - 1, column + 2):
            other_mm: Whole = np.int64(known_mm[np.uint32(y), np.uint32(x)])
            if other_mm:
                nearest_mm, furthest_mm = min(nearest_mm, other_mm), max(furthest_mm, other_mm)
    return bool(max(nearest_mm - reading_mm, reading_mm - furthest_mm) <= _noise_mm(reading_mm))


@kernel
def _find_new(depth_mm: U16, step_px: int, slopes: F32, joints_m: F32, known_mm: U16, new_mm: U16) -> None:
    """Put into `new_mm` the readings that are neither known nor near to one of `joints_m`, shaped (3, joints).

    `slopes` has each sample's x / z and y / z. The other two images of samples have a border.
    """
    for row in range(slopes.shape[0]):
        for column in range(slopes.shape[1]):
            reading_mm = np.int64(depth_mm[row * step_px, column * step_px])
            if not reading_mm or _is_known(known_mm, row + _BORDER, column + _BORDER, reading_mm):
                continue
            z, is_own = np.float32(reading_mm / 1000), False
            x, y = slopes[row, column, 0] * z, slopes[row, column, 1] * z
            for k in range(joints_m.shape[1]):
                is_own |= bool(squared_distance(joints_m, k, (x, y, z)) < np.float32(_OWN_M**2))
            new_mm[row + _BORDER, column + _BORDER] = 0 if is_own else reading_mm


@kernel
def _note_patches(new_mm: U16, changed_s: F64, now_s: float) -> int:
    """Note the time at each new sample, and count those in the middle of a patch."""
    count = 0
    for row in range(_BORDER, new_mm.shape[0] - _BORDER):
        for column in range(_BORDER, new_mm.shape[1] - _BORDER):
            own_mm = np.int64(new_mm[row, column])
            if own_mm:
                alike, reach_mm = 0, 1000 * _PATCH_DEPTH_M + _noise_mm(own_mm) / 2
                for y in range(row - _BORDER, row + _BORDER + 1):
                    for x in range(column - _BORDER, column + _BORDER + 1):
                        other_mm: Whole = np.int64(new_mm[np.uint32(y), np.uint32(x)])
                        alike += (other_mm > 0) & (abs(other_mm - own_mm) <= reach_mm)
                changed_s[row - _BORDER, column - _BORDER] = now_s
                count += alike >= _PATCH_SAMPLES
    return count


class Changes:
    """Remembers the surfaces that one camera has seen, coarsely. What a followed person hides stays remembered."""

    def __init__(self, camera: Camera) -> None:
        self.camera, self.latest_s = camera, -np.inf
        self._count, self._learn_at_s = 0, 0.0  # of the change that is waiting to be learnt
        self._step_px = max(round(min(camera.fx, camera.fy) / _SAMPLES_A_METRE), 1)
        rows, columns = np.mgrid[: camera.height : self._step_px, : camera.width : self._step_px]
        self._slopes = np.ascontiguousarray(camera.slopes(np.dstack([columns, rows])), np.float32)
        self._known_mm = np.pad(np.zeros(rows.shape, np.uint16), _BORDER)
        self._changed_s = np.full(rows.shape, -np.inf)

    def update(self, frame: Frame, bodies_m: F32, now_s: float) -> None:
        """Note what differs from the scene as it was last learnt, except round `bodies_m`, (people, joints, 3)."""
        new_mm = np.zeros(self._known_mm.shape, np.uint16)
        joints_m = np.array(bodies_m.reshape(-1, 3).T, np.float32, order="C")
        _find_new(read_only(frame.depth), self._step_px, self._slopes, joints_m, self._known_mm, new_mm)
        count = _note_patches(new_mm, self._changed_s, now_s)
        if count > _GROWTH * self._count:
            self._count, self._learn_at_s = count, now_s + _LEARN_AFTER_S if self._known_mm.any() else now_s
        if count:
            self.latest_s = now_s
        if count and now_s >= self._learn_at_s:
            np.copyto(self._known_mm, new_mm, where=new_mm > 0)
        if not count or now_s >= self._learn_at_s:
            self._count = 0

    def share_changed(self, pixels: I32, since_s: float) -> float:
        """The share of these flat indices into a frame that has been seen to differ since then."""
        rows, columns = np.divmod(pixels, self.camera.width)
        is_changed = self._changed_s[rows // self._step_px, columns // self._step_px] >= since_s
        return np.count_nonzero(is_changed) / max(len(pixels), 1)
