"""Write and open the run folder and the saved predictor, in every released format."""
