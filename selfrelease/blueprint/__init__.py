"""The files of a knowledge base as typed values."""
