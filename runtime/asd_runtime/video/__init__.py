"""The camera loop: sources, and the threads that carry their frames to a detector and on to outputs."""
