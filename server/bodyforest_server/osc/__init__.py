"""Results over UDP for games and avatars: plain OSC, and the VMC protocol."""

from bodyforest_server.osc.joints import OscSender
from bodyforest_server.osc.vmc import VmcSender

__all__ = ["OscSender", "VmcSender"]
