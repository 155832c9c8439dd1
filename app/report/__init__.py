"""The migration report: what each app's calls met, and the change that would end it."""
