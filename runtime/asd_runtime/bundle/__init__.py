"""The stored model: its manifest, its graphs' contract, and how a picture is resized for it."""
