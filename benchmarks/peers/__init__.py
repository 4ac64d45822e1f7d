"""Other people's programs, driven as their users would drive them."""
