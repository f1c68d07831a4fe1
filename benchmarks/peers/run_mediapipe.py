"""MediaPipe Pose on a clip's colour frames, decoded beforehand."""

import cv2
import mediapipe
from worker import JOB, serve

images = [cv2.cvtColor(cv2.imread(str(path)), cv2.COLOR_BGR2RGB) for path in sorted((JOB / "color").iterdir())]
for image in images:
    image.flags.writeable = False  # so that it is passed by reference
pose = mediapipe.solutions.pose.Pose(static_image_mode=False, model_complexity=1, enable_segmentation=False)
found = sum(pose.process(image).pose_landmarks is not None for image in images)
serve(
    f"MediaPipe Pose {mediapipe.__version__}, which finds one person in {found} of {len(images)} frames",
    pose.process,
    images,
)
