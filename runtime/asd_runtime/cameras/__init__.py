"""Cameras and files as sources of frames, and the loop that carries each frame to the outputs."""
