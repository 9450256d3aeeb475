"""Encoders, decoders, causal flows and priors."""
