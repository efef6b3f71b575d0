"""The RetinaNet of "Any-Shot Object Detection" (Rahman et al., 2020). `network` and `family` need PyTorch."""
