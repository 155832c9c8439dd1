"""The files that an audit writes, and reads back."""
