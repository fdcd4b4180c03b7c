"""Models that leave the process: weald's own file, ONNX, and scikit-learn's objects."""
