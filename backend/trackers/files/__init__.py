"""Runs in the files of TensorBoard, Lightning, Hugging Face's Trainer and MLflow."""
