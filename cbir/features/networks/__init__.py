"""Pretrained models: finding their files, and running them. Nothing else imports torch or ONNX Runtime."""
