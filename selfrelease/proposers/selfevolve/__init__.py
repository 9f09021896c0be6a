"""SelfEvolve: write a missing function, tests first."""
