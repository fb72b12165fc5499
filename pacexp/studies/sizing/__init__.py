"""The parts of `sample_size`: what bounds guarantee, what simulation shows, and how both are told."""
