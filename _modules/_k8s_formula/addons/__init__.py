"""The addons, one in each file. catalog.py lists them."""
