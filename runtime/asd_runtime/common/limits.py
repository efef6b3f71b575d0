"""Bounds on input, set well above real use. The limit on classes belongs to the bundle."""

PICTURE_PIXELS = 256_000_000
NAME_CHARACTERS = 200
PICTURES_PER_CLASS = 2_000
UPLOAD_BYTES = 32 << 20
ANNOTATION_BYTES = 2 << 30
XML_BYTES = 16 << 20
SETTINGS_BYTES = 1 << 20
