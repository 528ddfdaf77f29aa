"""A model as an ONNX file, and as an Expert Advisor that embeds one."""
