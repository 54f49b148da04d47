"""Whole operations (plan, fetch, build, verify), made from the layers below."""
