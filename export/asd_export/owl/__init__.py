"""OWL-ViT and OWLv2, written as ONNX straight from their safetensors files."""
