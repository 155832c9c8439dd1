"""A record of each upstream request, and the daily totals of those records."""
