"""Bytes that are not UTF-8, as Python hands them over in arguments and file names."""

import re

UNDECODABLE = r"\udc80-\udcff"  # for a character class


def is_undecodable(text: str) -> bool:
    return re.search(f"[{UNDECODABLE}]", text) is not None
