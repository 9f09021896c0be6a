"""Running cases in the sandbox and scoring what comes back."""
