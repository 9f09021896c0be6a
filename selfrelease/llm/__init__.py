"""The client for model providers, and the engine that asks a model in each role."""
