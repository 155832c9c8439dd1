"""The only code that talks to Sarvam, and what is known of its models."""
