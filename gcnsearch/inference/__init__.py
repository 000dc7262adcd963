"""Running a trained model: on files, on a live stream, and as an ONNX export."""
