"""Erases content on request or by age, and gives the space back."""
