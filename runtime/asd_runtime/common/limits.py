"""Bounds on input, set well above real use. The limit on classes belongs to the bundle."""

PICTURE_PIXELS = 256_000_000
LARGE_PICTURE_PIXELS = 40_000_000  # From here on, a run holds one picture at a time, and never a copy of it.
NAME_CHARACTERS = 200
PICTURES_PER_CLASS = 2_000
UPLOAD_BYTES = 32 << 20
ANNOTATION_BYTES = 2 << 30
XML_BYTES = 16 << 20
SETTINGS_BYTES = 1 << 20
