"""The run folder, TensorBoard and the progress display."""
