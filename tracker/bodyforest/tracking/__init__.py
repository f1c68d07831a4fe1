"""What turns one frame's candidates into steady, identified, oriented people."""
