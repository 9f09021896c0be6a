"""A release gate for LLM agents. The command line is the public interface."""
