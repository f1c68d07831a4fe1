"""Postures and events, told from people's joints. docs/gestures.md is the manual."""

from bodyforest.gestures.recogniser import Gestures, Recogniser, open_recogniser

__all__ = ["Gestures", "Recogniser", "open_recogniser"]
