"""What a finished run found: tables, figures and the verdict."""
