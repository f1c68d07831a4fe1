"""Training gesture models: the shipped one on generated motion, and users' own on their takes."""
