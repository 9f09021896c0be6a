"""One verdict, drawn in each output format."""
