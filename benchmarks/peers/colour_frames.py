"""The colour frames of a job that is a clip folder, decoded beforehand."""

import cv2
from worker import JOB

IMAGES = [cv2.cvtColor(cv2.imread(str(path)), cv2.COLOR_BGR2RGB) for path in sorted((JOB / "color").iterdir())]
for image in IMAGES:
    image.flags.writeable = False  # so that MediaPipe takes it by reference
