"""MediaPipe Pose on a clip's colour frames, decoded beforehand."""

import mediapipe
from colour_frames import IMAGES
from worker import serve

pose = mediapipe.solutions.pose.Pose(static_image_mode=False, model_complexity=1, enable_segmentation=False)
found = sum(pose.process(image).pose_landmarks is not None for image in IMAGES)
serve(f"MediaPipe Pose {mediapipe.__version__}: a person in {found} of {len(IMAGES)} frames", pose.process, IMAGES)
