"""Requests that fail behind Traefik while a service is changed. Start at `changes.py`."""
