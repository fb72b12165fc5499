"""What users keep on disk: the run folder and the saved predictor, in every released format."""
