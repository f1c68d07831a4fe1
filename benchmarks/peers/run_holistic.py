"""MediaPipe Holistic, which gives a body, its hands and its face, on a clip's colour frames."""

import mediapipe
from colour_frames import IMAGES
from worker import serve

holistic = mediapipe.solutions.holistic.Holistic(static_image_mode=False, model_complexity=1)
results = [holistic.process(image) for image in IMAGES]
hands = sum((one.left_hand_landmarks is not None) + (one.right_hand_landmarks is not None) for one in results)
serve(f"MediaPipe Holistic {mediapipe.__version__}: {hands / len(IMAGES):.1f} hands a frame", holistic.process, IMAGES)
