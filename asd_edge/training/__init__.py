"""Training, with PyTorch. A device never imports this."""
